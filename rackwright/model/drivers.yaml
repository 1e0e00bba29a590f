# The first and last driver branch for each architecture, its kernel modules, and its last CUDA.
architectures:
  kepler: {last: 470, modules: [closed], last_cuda: 11}
  maxwell: {last: 580, modules: [closed], last_cuda: 12}
  pascal: {last: 580, modules: [closed], last_cuda: 12}
  volta: {last: 580, modules: [closed], last_cuda: 12}
  turing: {}
  ampere: {first: 450}
  ada: {first: 525}
  hopper: {first: 525}
  blackwell: {first: 570, modules: [open]}

# The oldest driver branch for each major version of CUDA.
cuda_needs: {11: 450, 12: 525, 13: 580}
