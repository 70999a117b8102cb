// RUN: weft-opt %s --split-input-file --verify-joins=target=sm_80 --verify-diagnostics

// A team may read, in any order, the slab that it wrote. After a grid barrier anything goes.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  %b = plan.temporary at 1024 : memref<256xf32>
  %epochs = plan.temporary zeroed at 2048 : memref<512xi32>
  plan.kernel @k blocks 2 threads 128 shared 0 epochs %epochs : memref<512xi32> {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[(d0 floordiv 128) * 128 + 127 - d0 mod 128] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %b[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = grid> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %b[255 - d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// A missing edge between kernels.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  plan.kernel @first blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      // expected-note @+1 {{written here}}
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
  plan.kernel @second blocks 2 threads 128 shared 0 {
    // expected-error @+1 {{uses a buffer without waiting for its writer}}
    plan.stage as #plan.points<threads = 128, vector = 1> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// A missing join within one.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  plan.kernel @k blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      // expected-note @+1 {{written here}}
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    // expected-error @+1 {{uses a buffer without waiting for its writer}}
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// A team barrier where the read crosses into another team's slab.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  plan.kernel @k blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      // expected-note @+1 {{written here}}
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    // expected-error @+1 {{waits for one slab, and may read others}}
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[255 - d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// More waiting blocks than an A100 holds.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  %a = plan.temporary at 0 : memref<256xf32>
  %epochs = plan.temporary zeroed at 2048 : memref<512xi32>
  // expected-error @+1 {{could deadlock: its 217 blocks wait for each other, and only 216 can be resident}}
  plan.kernel @k blocks 217 threads 128 shared 0 epochs %epochs : memref<512xi32> {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = grid> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// A team barrier does not free a buffer: another team may be a stage behind.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-note @+1 {{by this buffer}}
  %a = plan.temporary at 0 : memref<256xf32>
  %b = plan.temporary at 1024 : memref<256xf32>
  // expected-error @+1 {{takes bytes that may still be in use}}
  %c = plan.temporary at 0 : memref<256xf32>
  plan.kernel @k blocks 2 threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = none, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %a[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %a[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %b[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %b[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %c[d0] : tensor<256xf32>, memref<256xf32>
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, slabs = 2, by_team = true> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %c[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}

// -----

// Only sm_90 can start a kernel early.
plan.program workspace 4096 {
  %in = plan.input 0 : memref<256xf32>
  %out = plan.output 0 : memref<256xf32>
  // expected-error @+1 {{overlaps or has warpgroups, which sm_80 does not allow}}
  plan.kernel @k blocks 2 threads 128 shared 0 overlaps {
    plan.stage as #plan.points<threads = 128, vector = 1> {
      %y = te.compute [d0 = 256] : tensor<256xf32> {
        %v = te.read %in[d0] : memref<256xf32>
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<256xf32>, memref<256xf32>
    }
  }
}
