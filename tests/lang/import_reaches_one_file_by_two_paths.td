import "modules/../modules/shapes.td" as shapes
import "modules/units.td" as units

fn main() {
  print(shapes.area(units.unit_box()))  # expect: 10.0
}
