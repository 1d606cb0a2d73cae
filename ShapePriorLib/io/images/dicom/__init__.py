"""DICOM: CT and MR series, and SEG. pydicom and highdicom are imported on first use."""
