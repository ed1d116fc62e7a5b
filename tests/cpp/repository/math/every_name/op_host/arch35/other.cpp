#error for another chip
