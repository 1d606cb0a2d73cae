"""Point correspondence: from label maps to points that mark the same anatomical location in every case."""
