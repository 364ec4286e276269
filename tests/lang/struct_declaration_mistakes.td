struct Undeclared { x: f32[N] }     # error: unknown name `N`
struct Hidden[N] { x: f32[N + 1] }  # error: must stand alone
struct Endless { next: Endless }    # error: cannot hold itself
