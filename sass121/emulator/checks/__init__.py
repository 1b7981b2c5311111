"""What the emulator watches for beside running a kernel: races, and reads of unwritten data."""
