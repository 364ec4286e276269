fn helper() { _product([1]) }          # error: unknown name `_product`
fn qualified() { core._product([1]) }  # error: has no `_product`
fn primitive() { prim.kind(1) }        # error: unknown name `prim`
