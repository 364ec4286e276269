// What the files of the index algebra share.
#ifndef TD_IR_INDEX_INTERNAL_H
#define TD_IR_INDEX_INTERNAL_H

#include "ir/index.h"

// The atom as it stands, with no simplification.
const Index *index_compound(Algebra *a, AtomKind kind, const Index *left, const Index *right);

// The simplified form of such an atom.
const Index *index_apply(Algebra *a, AtomKind kind, const Index *left, const Index *right);

// Equality, for drafts too.
bool index_same_terms(const Index *x, const Index *y);

const Index *index_of_atom(Algebra *a, const Atom *atom);
const Index *index_of_term(Algebra *a, Term term);

// `x` is `factor * atom + rest`, where no term of `rest` has the atom.
typedef struct {
    const Index *factor, *rest;
} Factoring;
Factoring index_factor(Algebra *a, const Index *x, const Atom *atom);

#endif
