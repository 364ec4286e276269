fn f() { for _ in zip([1, 2], [1]) {} }  # error: equal lengths
