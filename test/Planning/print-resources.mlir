// RUN: weft-opt %s --split-input-file --print-resources=target=sm_90 --verify-diagnostics -o /dev/null

// Registers allow two such blocks on each of 132 multiprocessors, though one is all that is needed.
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-remark @+1 {{2 blocks of 128 threads; 1024 shared bytes, with room for 232448; at most 255 registers; 264 resident, 2 to a multiprocessor}}
  plan.kernel @k blocks 2 threads 128 shared 1024 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// Here the second is needed, so a block may have only half.
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-remark @+1 {{with room for 115712; at most 255 registers; 264 resident}}
  plan.kernel @k blocks 133 threads 128 shared 1024 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-remark @+1 {{with room for 232448; at most 255 registers; 132 resident, 1 to a multiprocessor}}
  plan.kernel @k blocks 133 threads 128 shared 115728 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// No cluster straddles two groups of multiprocessors.
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-remark @+1 {{with room for 115712; at most 255 registers; 240 resident}}
  plan.kernel @k blocks 240 threads 128 shared 0 cluster 8 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-remark @+1 {{0 resident, 0 to a multiprocessor}}
  plan.kernel @k blocks 2 threads 128 shared 232464 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-remark @+1 {{80 resident, 1 to a multiprocessor}}
  plan.kernel @k blocks 8 threads 128 shared 115728 cluster 8 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// A cooperative kernel's launch bounds ask for two blocks.
plan.program {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary : memref<256xf32>
  %epochs = plan.temporary zeroed : memref<3xi32>
  // expected-remark @+1 {{at most 64 registers; 264 resident}}
  plan.kernel @k blocks 2 threads 512 shared 0 epochs %epochs : memref<3xi32> {
    // expected-remark @+1 {{2 tiles on 2 blocks}}
    plan.stage as #plan.points<threads = 512, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %in[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    // expected-remark @+1 {{2 tiles on 2 blocks}}
    plan.stage as #plan.points<threads = 512, vector = 1> on #plan.placement<join = grid, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v0 = te.read %a[d0] : memref<256xf32>
        te.yield %v0 : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// A stage that is in no kernel is scheduled as if it were alone.
plan.program {
  %in = plan.input 0 : memref<4096xf32>
  %out = plan.output 0 : memref<4096xf32>
  // expected-remark @+1 {{8 tiles of 128 threads; 0 shared bytes}}
  plan.stage {
    %y = te.compute [d0 = 4096] : tensor<4096xf32> {
      %v = te.read %in[d0] : memref<4096xf32>
      te.yield %v : f32
    }
    plan.store %y to %out[d0] : tensor<4096xf32>, memref<4096xf32>
  }
}
