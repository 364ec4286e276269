from "modules/shapes.td" import Box, area
from nn import relu

fn main() {
  print(Box(2, 3).area(), relu([-1.0, 2.0]))  # expect: 60.0 [0.0, 2.0]
}
