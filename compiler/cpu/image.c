// An image becomes one packed constant: runs of bytes, with its pointers between them.
#include "cpu/image.h"

#include "cpu/translate.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = 8 };

static ImagePlace append(Image *image, const void *data, size_t bytes, size_t alignment) {
    while (!image->bytes.length || image->bytes.length % alignment)
        text_append(image->c, &image->bytes, "", 1);
    ImagePlace place = image->bytes.length;
    if (bytes)
        text_append(image->c, &image->bytes, data ? data : compiler_alloc(image->c, bytes), bytes);
    return place;
}

ImagePlace image_add(Image *image, const void *data, size_t bytes) {
    return append(image, data, bytes, WORD);
}

ImagePlace image_string(Image *image, const char *text) {
    return text ? append(image, text, strlen(text) + 1, 1) : 0;
}

void image_point(Image *image, ImagePlace at, ImagePlace target) {
    memset(image->bytes.chars + at, 0, WORD);
    if (target) VEC_PUSH(image->c, image->pointers, ((ImagePointer){at, target, NULL}));
}

void image_point_to_symbol(Image *image, ImagePlace at, const char *symbol) {
    VEC_PUSH(image->c, image->pointers, ((ImagePointer){at, 0, symbol}));
}

static LLVMValueRef address_in(Translation *e, LLVMValueRef data, ImagePlace place) {
    return LLVMConstGEP2(LLVMInt8TypeInContext(e->context), data,
                         (LLVMValueRef[]){llvm_int(e, DT_I64, (int64_t)place)}, 1);
}

// One hidden mention is enough for the linker to keep a symbol out of a library's exports.
static LLVMValueRef hidden_function(Translation *e, const char *symbol) {
    LLVMValueRef function = LLVMGetNamedFunction(e->module, symbol);
    if (function) return function;
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context), NULL, 0, false);
    function = LLVMAddFunction(e->module, symbol, type);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    return function;
}

static int by_place(const void *a, const void *b) {
    ImagePlace x = ((const ImagePointer *)a)->at, y = ((const ImagePointer *)b)->at;
    return (x > y) - (x < y);
}

static LLVMValueRef translate_bytes(Translation *e, const Image *image) {
    int count = image->pointers.count, field_count = 2 * count + 1;
    ImagePointer *pointers = NEW_ARRAY(e->c, ImagePointer, count + 1);
    VEC_EACH (pointer, image->pointers) pointers[pointer_at] = pointer;
    qsort(pointers, (size_t)count, sizeof *pointers, by_place);
    pointers[count].at = image->bytes.length;

    LLVMValueRef *fields = NEW_ARRAY(e->c, LLVMValueRef, field_count);
    LLVMTypeRef *types = NEW_ARRAY(e->c, LLVMTypeRef, field_count);
    for (int i = 0; i <= count; i++) {
        ImagePlace start = i ? pointers[i - 1].at + WORD : 0;
        fields[2 * i] = LLVMConstStringInContext2(e->context, image->bytes.chars + start,
                                                  pointers[i].at - start, true);
        types[2 * i] = LLVMTypeOf(fields[2 * i]);
        if (i < count) types[2 * i + 1] = llvm_type(e, DT_PTR, 1);
    }
    LLVMTypeRef type = LLVMStructTypeInContext(e->context, types, field_count, true);
    LLVMValueRef data = LLVMAddGlobal(e->module, type, "");
    for (int i = 0; i < count; i++)
        fields[2 * i + 1] = pointers[i].symbol ? hidden_function(e, pointers[i].symbol)
                                               : address_in(e, data, pointers[i].target);
    LLVMSetInitializer(data, LLVMConstStructInContext(e->context, fields, field_count, true));
    LLVMSetGlobalConstant(data, true);
    LLVMSetLinkage(data, LLVMPrivateLinkage);
    LLVMSetAlignment(data, WORD);
    return data;
}

static LLVMValueRef widen(Translation *e, LLVMValueRef x, DType t) {
    if (dtype_kind(t) == KIND_ADDRESS) return x;
    if (dtype_is_float(t)) return LLVMBuildFPCast(e->builder, x, llvm_type(e, DT_F64, 1), "");
    return LLVMBuildIntCast2(e->builder, x, llvm_type(e, DT_I64, 1), dtype_is_signed(t), "");
}

static void translate_stub(Translation *e, const Stub *stub, LLVMValueRef data) {
    int count = stub->parameters.count;
    LLVMTypeRef *types = NEW_ARRAY(e->c, LLVMTypeRef, count + 1), slot = llvm_type(e, DT_I64, 1);
    VEC_EACH (t, stub->parameters) types[t_at] = llvm_type(e, t, 1);
    LLVMTypeRef type = LLVMFunctionType(llvm_type(e, DT_I32, 1), types, count, false);
    e->function = LLVMAddFunction(e->module, stub->symbol, type);
    LLVMPositionBuilderAtEnd(e->builder, v_block_new(e));
    LLVMValueRef slots = LLVMBuildArrayAlloca(e->builder, slot, llvm_int(e, DT_I64, count + 1), "");
    VEC_EACH (t, stub->parameters) {
        LLVMValueRef position = llvm_int(e, DT_I64, t_at);
        LLVMBuildStore(e->builder, widen(e, LLVMGetParam(e->function, t_at), t),
                       LLVMBuildGEP2(e->builder, slot, slots, &position, 1, ""));
    }
    LLVMValueRef arguments[] = {address_in(e, data, stub->description), slots};
    LLVMBuildRet(e->builder,
                 translate_external_call(e, stub->callee, DT_I32, arguments, COUNT_OF(arguments)));
}

void translate_image(Translation *e, const Image *image) {
    LLVMValueRef data = translate_bytes(e, image);
    VEC_EACH (stub, image->stubs) translate_stub(e, &stub, data);
    if (!image->root_symbol) return;
    LLVMValueRef root = LLVMAddGlobal(e->module, llvm_type(e, DT_PTR, 1), image->root_symbol);
    LLVMSetInitializer(root, address_in(e, data, image->root));
    LLVMSetGlobalConstant(root, true);
}
