# This file has a byte-order mark and CRLF line ends.
fn main() {
  print("hé")  # expect: hé
}
