fn f() { [1, 2, 3][3] }  # error: index 3 is out of range
