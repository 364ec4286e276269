"""tdc fmt."""

import random
import re

MESSY = r"""
#top


import nn;const A=- 1
struct P[N]{x:f32[N]on cuda:0,
buffer y:list[f32[..B,_],3]}
fn   f(x:f32[N]=[1],inout y,z=2)->(f32,i64){let g=|a,b|a|b;var t=x[1:-1,::2,...]
	if x.ndim==1{return(1,2)}else{


 t[0]+=-g(1,b=2)**2;}   #why
  # own
 let h=||~3
 let s=(sum(x[i]*
 2 for i<N)for j)
 x
 .sum(axis=0).to(cuda:1)
 let q=foo(
 1,   # one
 2, # two

 )
 while a and
 b {
 -x
 }
 # last
}fn g(){}
test"a"{ }
"""
TIDY = r"""#top

import nn
const A = -1
struct P[N] {
  x: f32[N] on cuda:0,
  buffer y: list[f32[..B, _], 3]
}

fn f(x: f32[N] = [1], inout y, z=2) -> (f32, i64) {
  let g = |a, b| a | b
  var t = x[1:-1, ::2, ...]
  if x.ndim == 1 { return (1, 2) } else {
    t[0] += -g(1, b=2) ** 2
  }  #why
  # own
  let h = || ~3
  let s = (sum(x[i] *
               2 for i < N) for j)
  x
    .sum(axis=0).to(cuda:1)
  let q = foo(
    1,  # one
    2,  # two
  )
  while a and
      b {
    -x
  }
  # last
}

fn g() {}
test "a" {}
"""


def formatted(td, text):
    return td.cli("fmt", "-", input=text).stdout


def test_the_style(td):
    assert formatted(td, MESSY) == TIDY
    assert formatted(td, TIDY) == TIDY
    assert formatted(td, "\ufeff" + MESSY.replace("\n", "\r\n")) == TIDY
    assert formatted(td, "") == ""
    assert formatted(td, ";fn f() {;;} fn g() { ;a;;b; }") == "fn f() {}\nfn g() { a; b }\n"


def test_spaces_do_not_matter(td):
    rng = random.Random(0)
    for path in td.root.glob("stdlib/**/*.td"):
        lines = path.read_text().splitlines(keepends=True)
        scattered = [
            line
            if '"' in line or "#" in line
            else re.sub(" +", lambda _: rng.choice([" ", "\t", "   "]), line)
            for line in lines
        ]
        assert formatted(td, "".join(scattered)) == "".join(lines)


def test_files_and_folders(td):
    for name, text in {"a/messy.td": MESSY, "a/tidy.td": TIDY, "a/other.txt": MESSY}.items():
        td.write(text, name)
    assert td.cli("fmt", "--check", "a", status=1).stdout == "a/messy.td is not formatted\n"
    assert (td.folder / "a/messy.td").read_text() == MESSY
    untouched = (td.folder / "a/tidy.td").stat().st_ino
    td.cli("fmt", "a")
    assert [(td.folder / "a" / name).read_text() for name in ("messy.td", "other.txt")] == [
        TIDY,
        MESSY,
    ]
    assert (td.folder / "a/tidy.td").stat().st_ino == untouched
    td.cli("fmt", "--check", "a")


def test_a_file_that_does_not_parse_is_left_alone(td):
    broken = "fn  f( {\n}\nfn g()  { 1 + }\n"
    report = td.cli("fmt", td.write(broken), td.write("fn  h(){}", "good.td"), status=1).stderr
    assert re.findall(r"program.td:(\d)", report) == ["1", "3"]
    assert (td.folder / "program.td").read_text() == broken
    assert (td.folder / "good.td").read_text() == "fn h() {}\n"
