# By model:
#   name, ids     what nvidia-smi calls the card, and its PCI device ids
#   type          the GRES type
#   memory        of one GPU, nominal. A K80 board holds two GPUs, so one board is `count: 2`
#   switch        the NVLink generation, if boards with more than four of them have NVSwitches
#   mig           a layout from mig.yaml, and the card's names for its profiles
#   min_driver, open_only, platform    where the card asks for more than its architecture
k40: {name: Tesla K40m, ids: 1023 1024, type: k40, architecture: kepler, memory: 12G}
k80: {name: Tesla K80, ids: 102d, type: k80, architecture: kepler, memory: 12G}
m40: {name: Tesla M40, ids: 17fd, type: m40, architecture: maxwell, memory: 12G}
gtx-titan-x: {name: GeForce GTX TITAN X, ids: 17c2, type: titanx, architecture: maxwell, memory: 12G}
p4: {name: Tesla P4, ids: 1bb3, type: p4, architecture: pascal, memory: 8G}
p40: {name: Tesla P40, ids: 1b38, type: p40, architecture: pascal, memory: 24G}
p100-pcie-16gb: {name: Tesla P100-PCIE-16GB, ids: 15f8, type: p100, architecture: pascal, memory: 16G}
p100-sxm2-16gb: {name: Tesla P100-SXM2-16GB, ids: 15f9, type: p100, architecture: pascal, memory: 16G}
gtx-1080: {name: GeForce GTX 1080, ids: 1b80, type: gtx1080, architecture: pascal, memory: 8G}
gtx-1080-ti: {name: GeForce GTX 1080 Ti, ids: 1b06, type: gtx1080ti, architecture: pascal, memory: 11G}
titan-xp: {name: TITAN Xp, ids: 1b02, type: titanxp, architecture: pascal, memory: 12G}
titan-v: {name: TITAN V, ids: 1d81, type: titanv, architecture: volta, memory: 12G}
v100-pcie-16gb: {name: Tesla V100-PCIE-16GB, ids: 1db4, type: v100, architecture: volta, memory: 16G}
v100-pcie-32gb: {name: Tesla V100-PCIE-32GB, ids: 1db6, type: v100, architecture: volta, memory: 32G}
v100-sxm2-16gb: {name: Tesla V100-SXM2-16GB, ids: 1db1, type: v100, architecture: volta, memory: 16G}
v100-sxm2-32gb: {name: Tesla V100-SXM2-32GB, ids: 1db5, type: v100, architecture: volta, memory: 32G}
v100-sxm3-32gb: {name: Tesla V100-SXM3-32GB, ids: 1db8, type: v100, architecture: volta, memory: 32G, switch: 2}
t4: {name: Tesla T4, ids: 1eb8, type: t4, architecture: turing, memory: 16G}
rtx-2070: {name: GeForce RTX 2070, ids: 1f02 1f07, type: rtx2070, architecture: turing, memory: 8G}
rtx-2080-ti: {name: GeForce RTX 2080 Ti, ids: 1e04 1e07, type: rtx2080ti, architecture: turing, memory: 11G}
titan-rtx: {name: TITAN RTX, ids: 1e02, type: titanrtx, architecture: turing, memory: 24G}
quadro-rtx-6000: {name: Quadro RTX 6000, ids: 1e30 1e78, type: rtx6000, architecture: turing, memory: 24G}
quadro-rtx-8000: {name: Quadro RTX 8000, ids: 1e30 1e78, type: rtx8000, architecture: turing, memory: 48G}
a10: {name: A10, ids: 2236, type: a10, architecture: ampere, memory: 24G}
a30: {name: A30, ids: 20b7, type: a30, architecture: ampere, memory: 24G, mig: four 1g.6gb 2g.12gb 4g.24gb}
a40: {name: A40, ids: 2235, type: a40, architecture: ampere, memory: 48G}
a100-pcie-40gb: &a100-40
  {name: A100-PCIE-40GB, ids: 20f1, type: a100, architecture: ampere, memory: 40G,
   mig: seven 1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb}
a100-pcie-80gb: &a100-80
  {name: A100 80GB PCIe, ids: 20b5, type: a100, architecture: ampere, memory: 80G,
   mig: seven 1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb}
a100-sxm4-40gb: {<<: *a100-40, name: A100-SXM4-40GB, ids: 20b0, switch: 3}
a100-sxm4-80gb: {<<: *a100-80, name: A100-SXM4-80GB, ids: 20b2, switch: 3}
rtx-3080: {name: GeForce RTX 3080, ids: 2206 2216, type: rtx3080, architecture: ampere, memory: 10G}
rtx-3090: {name: GeForce RTX 3090, ids: 2204, type: rtx3090, architecture: ampere, memory: 24G}
rtx-a4000: {name: RTX A4000, ids: 24b0, type: a4000, architecture: ampere, memory: 16G}
rtx-a5000: {name: RTX A5000, ids: 2231, type: a5000, architecture: ampere, memory: 24G}
rtx-a6000: {name: RTX A6000, ids: 2230, type: a6000, architecture: ampere, memory: 48G}
l4: {name: L4, ids: 27b8, type: l4, architecture: ada, memory: 24G}
l40: {name: L40, ids: 26b5, type: l40, architecture: ada, memory: 48G}
l40s: {name: L40S, ids: 26b9, type: l40s, architecture: ada, memory: 48G, min_driver: 535}
rtx-4080: {name: GeForce RTX 4080, ids: 2704, type: rtx4080, architecture: ada, memory: 16G}
rtx-4090: {name: GeForce RTX 4090, ids: 2684, type: rtx4090, architecture: ada, memory: 24G}
rtx-6000-ada: {name: RTX 6000 Ada Generation, ids: 26b1, type: rtx6000ada, architecture: ada, memory: 48G}
h100-pcie-80gb: &h100 {<<: *a100-80, name: H100 PCIe, ids: 2331, type: h100, architecture: hopper}
h100-sxm5-80gb: {<<: *h100, name: H100 80GB HBM3, ids: 2330, switch: 4}
h100-nvl:
  {<<: *h100, name: H100 NVL, ids: 2321, memory: 94G, min_driver: 535,
   mig: seven 1g.12gb 1g.24gb 2g.24gb 3g.47gb 4g.47gb 7g.94gb}
h200-nvl: &h200
  {name: H200 NVL, ids: 233b, type: h200, architecture: hopper, memory: 141G, min_driver: 565,
   mig: seven 1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb}
h200-sxm5-141gb: {<<: *h200, name: H200, ids: 2335, min_driver: 550, switch: 4}
# The 120GB in its name is the processor's memory.
gh200-96gb:
  {name: GH200 120GB, ids: 2342, type: gh200, architecture: hopper, memory: 96G, min_driver: 535,
   open_only: true, platform: sbsa}
b200:
  {name: B200, ids: 2901, type: b200, architecture: blackwell, memory: 180G, switch: 5,
   mig: seven 1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb}
b300: {name: B300 SXM6 AC, ids: 3182, type: b300, architecture: blackwell, memory: 269G, switch: 5, min_driver: 580}
rtx-5080: {name: GeForce RTX 5080, ids: 2c02, type: rtx5080, architecture: blackwell, memory: 16G}
rtx-5090: {name: GeForce RTX 5090, ids: 2b85, type: rtx5090, architecture: blackwell, memory: 32G}
rtx-pro-6000:
  {name: RTX PRO 6000 Blackwell Workstation Edition, ids: 2bb1 2bb4 2bb5, type: rtxpro6000,
   architecture: blackwell, memory: 96G}
