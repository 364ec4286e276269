" Vim highlighting for td. Copy it to ~/.vim/syntax/ or ~/.config/nvim/syntax/, and add to your settings:
"   autocmd BufRead,BufNewFile *.td set filetype=td
if exists('b:current_syntax')
  finish
endif

syntax keyword tdKeyword break const continue else export fn for if import in inout let return struct var while
syntax keyword tdKeyword and not or
syntax match tdKeyword /^\(from\|test\)\ze\s\+["a-zA-Z_]\|\<\(on\|as\|buffer\)\ze\s\+\h/
syntax keyword tdConstant true false none cpu cuda pi inf nan
syntax keyword tdType bool u8 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64 str list
syntax match tdType /\<\u\w*\>/
syntax match tdFunction /\(\<fn\s\+\)\@<=\h\w*/
syntax match tdNumber /\<\(0[xX][0-9a-fA-F_]\+\|\d[0-9_]*\(\.\d[0-9_]*\)\=\([eE][+-]\=\d[0-9_]*\)\=\)\>/
syntax region tdString start=/"/ skip=/\\./ end=/"/ oneline
syntax match tdComment /#.*/ contains=@Spell

highlight default link tdKeyword Keyword
highlight default link tdConstant Constant
highlight default link tdType Type
highlight default link tdFunction Function
highlight default link tdNumber Number
highlight default link tdString String
highlight default link tdComment Comment

let b:current_syntax = 'td'
