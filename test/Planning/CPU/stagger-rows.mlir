// RUN: weft-opt %s --stagger-rows | FileCheck %s

plan.program {
  // CHECK: memref<14x14x1024xf32, strided<[14560, 1040, 1]>>
  %rows = plan.temporary : memref<14x14x1024xf32>
  // CHECK-NEXT: memref<256x7x7xf32, strided<[1, 1904, 272]>>
  %channels_last = plan.temporary : memref<256x7x7xf32, strided<[1, 1792, 256]>>
  // CHECK-NEXT: memref<4x8x64xf16, strided<[544, 64, 1]>>
  %outer_only = plan.temporary : memref<4x8x64xf16>

  // An axis of one element has no second row, and an input's layout is the caller's.
  // CHECK-NEXT: memref<9x384xf32>
  %uneven = plan.temporary : memref<9x384xf32>
  // CHECK-NEXT: memref<1x1024xf32>
  %one_row = plan.temporary : memref<1x1024xf32>
  // CHECK-NEXT: memref<8x1024xf32>
  %in = plan.input 0 : memref<8x1024xf32>
}
