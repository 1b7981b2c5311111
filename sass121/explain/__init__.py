"""What `explain` knows of an instruction beyond its bits."""
