import "modules/shapes.td" as shapes

fn twice(box: shapes.Box) -> f32 { 2 * shapes.area(box) }

fn main() {
  print(twice(shapes.Box(2, 3)))  # expect: 120.0
}
