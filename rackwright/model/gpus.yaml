# The names and PCI ids are from the lists of supported products that come with NVIDIA's drivers
# (470, 550, and the open modules up to 595), and for the M10 and the V100-DGXS-16GB from pci.ids.
# Mining cards are left out, and so are laptop and embedded ones that have names of their own.
#
# By model:
#   name, also    what nvidia-smi calls the card, and other names that it goes by
#   ids           its PCI device ids
#   type          the GRES type
#   memory        of one GPU, nominal. A K80 board holds two GPUs, so one board is `count: 2`
#   switch        the NVLink generation, if boards with more than four of them have NVSwitches
#   mig           a layout from mig.yaml, and the card's names for its profiles
#   multiprocessors                    how many each of those profiles has
#   min_driver, open_only, platform    where the card asks for more than its architecture

# Kepler
k10: {name: Tesla K10, ids: 118f, type: k10, architecture: kepler, memory: 4G}
k20:
  {name: Tesla K20m, also: [Tesla K20c, Tesla K20s], ids: 1022 1026 1028, type: k20, architecture: kepler, memory: 5G}
k20x: {name: Tesla K20Xm, ids: 1021, type: k20x, architecture: kepler, memory: 6G}
k40:
  {name: Tesla K40m, also: [Tesla K40c, Tesla K40s, Tesla K40t, Tesla K40st], ids: 1023 1024 1027 1029 102a, type: k40,
   architecture: kepler, memory: 12G}
k80: {name: Tesla K80, ids: 102d, type: k80, architecture: kepler, memory: 12G}
quadro-k2000: {name: Quadro K2000, also: [Quadro K2000D], ids: 0ff9 0ffe, type: k2000, architecture: kepler, memory: 2G}
quadro-k4000: {name: Quadro K4000, ids: 11fa, type: k4000, architecture: kepler, memory: 3G}
quadro-k4200: {name: Quadro K4200, ids: 11b4, type: k4200, architecture: kepler, memory: 4G}
quadro-k5000: {name: Quadro K5000, ids: 11ba, type: k5000, architecture: kepler, memory: 4G}
quadro-k5200: {name: Quadro K5200, ids: 103c, type: k5200, architecture: kepler, memory: 8G}
quadro-k6000: {name: Quadro K6000, ids: 103a, type: k6000, architecture: kepler, memory: 12G}
gtx-680: {name: GeForce GTX 680, ids: 1180, type: gtx680, architecture: kepler, memory: 2G}
gtx-690: {name: GeForce GTX 690, ids: 1188, type: gtx690, architecture: kepler, memory: 2G}
gtx-770: {name: GeForce GTX 770, ids: 1184, type: gtx770, architecture: kepler, memory: 2G}
gtx-780: {name: GeForce GTX 780, ids: 1004 1007, type: gtx780, architecture: kepler, memory: 3G}
gtx-780-ti: {name: GeForce GTX 780 Ti, ids: 1008 100a, type: gtx780ti, architecture: kepler, memory: 3G}
gtx-titan: {name: GeForce GTX TITAN, ids: 1005, type: titan, architecture: kepler, memory: 6G}
gtx-titan-black: {name: GeForce GTX TITAN Black, ids: 100c, type: titanblack, architecture: kepler, memory: 6G}
gtx-titan-z: {name: GeForce GTX TITAN Z, ids: 1001, type: titanz, architecture: kepler, memory: 6G}

# Maxwell
m4: {name: Tesla M4, ids: 1431, type: m4, architecture: maxwell, memory: 4G}
m6: {name: Tesla M6, ids: 13f3, type: m6, architecture: maxwell, memory: 8G}
m10: {name: Tesla M10, ids: 13bd, type: m10, architecture: maxwell, memory: 8G}
m40: {name: Tesla M40, ids: 17fd, type: m40, architecture: maxwell, memory: 12G}
m40-24gb: {name: Tesla M40 24GB, ids: 17fd, type: m40, architecture: maxwell, memory: 24G}
m60: {name: Tesla M60, ids: 13f2, type: m60, architecture: maxwell, memory: 8G}
quadro-k620: {name: Quadro K620, ids: 13bb, type: k620, architecture: maxwell, memory: 2G}
quadro-k1200: {name: Quadro K1200, ids: 13bc, type: k1200, architecture: maxwell, memory: 4G}
quadro-k2200: {name: Quadro K2200, ids: 13ba, type: k2200, architecture: maxwell, memory: 4G}
quadro-m2000: {name: Quadro M2000, ids: 1430, type: m2000, architecture: maxwell, memory: 4G}
quadro-m4000: {name: Quadro M4000, ids: 13f1, type: m4000, architecture: maxwell, memory: 8G}
quadro-m5000: {name: Quadro M5000, ids: 13f0, type: m5000, architecture: maxwell, memory: 8G}
quadro-m6000: {name: Quadro M6000, ids: 17f0, type: m6000, architecture: maxwell, memory: 12G}
quadro-m6000-24gb: {name: Quadro M6000 24GB, ids: 17f1, type: m6000, architecture: maxwell, memory: 24G}
gtx-750-ti: {name: GeForce GTX 750 Ti, ids: 1380 1392 139b 139d, type: gtx750ti, architecture: maxwell, memory: 2G}
gtx-960: {name: GeForce GTX 960, ids: 13d8 1401 1406, type: gtx960, architecture: maxwell, memory: 2G}
gtx-970: {name: GeForce GTX 970, ids: 13c2, type: gtx970, architecture: maxwell, memory: 4G}
gtx-980: {name: GeForce GTX 980, ids: 13c0 13da 161a, type: gtx980, architecture: maxwell, memory: 4G}
gtx-980-ti: {name: GeForce GTX 980 Ti, ids: 17c8, type: gtx980ti, architecture: maxwell, memory: 6G}
gtx-titan-x: {name: GeForce GTX TITAN X, ids: 17c2, type: titanx, architecture: maxwell, memory: 12G}

# Pascal
p4: {name: Tesla P4, ids: 1bb3, type: p4, architecture: pascal, memory: 8G}
p6: {name: Tesla P6, ids: 1bb4, type: p6, architecture: pascal, memory: 16G}
p40: {name: Tesla P40, ids: 1b38, type: p40, architecture: pascal, memory: 24G}
p100-pcie-12gb: {name: Tesla P100-PCIE-12GB, ids: 15f7, type: p100, architecture: pascal, memory: 12G}
p100-pcie-16gb: {name: Tesla P100-PCIE-16GB, ids: 15f8, type: p100, architecture: pascal, memory: 16G}
p100-sxm2-16gb: {name: Tesla P100-SXM2-16GB, ids: 15f9, type: p100, architecture: pascal, memory: 16G}
quadro-p400: {name: Quadro P400, ids: 1cb3, type: p400, architecture: pascal, memory: 2G}
quadro-p600: {name: Quadro P600, ids: 1cb2 1cbc, type: p600, architecture: pascal, memory: 2G}
quadro-p620: {name: Quadro P620, ids: 1cb6 1cbd, type: p620, architecture: pascal, memory: 2G}
quadro-p1000: {name: Quadro P1000, ids: 1cb1 1cbb 1cfb, type: p1000, architecture: pascal, memory: 4G}
quadro-p2000: {name: Quadro P2000, ids: 1c30 1cba 1cfa, type: p2000, architecture: pascal, memory: 5G}
quadro-p2200: {name: Quadro P2200, ids: 1c31, type: p2200, architecture: pascal, memory: 5G}
quadro-p4000: {name: Quadro P4000, ids: 1bb1 1bb7, type: p4000, architecture: pascal, memory: 8G}
quadro-p5000: {name: Quadro P5000, ids: 1bb0 1bb6, type: p5000, architecture: pascal, memory: 16G}
quadro-p6000: {name: Quadro P6000, ids: 1b30, type: p6000, architecture: pascal, memory: 24G}
quadro-gp100: {name: Quadro GP100, ids: 15f0, type: gp100, architecture: pascal, memory: 16G}
gtx-1050:
  {name: GeForce GTX 1050, ids: 1c22 1c62 1c81 1c83 1c8d 1c91 1c92, type: gtx1050, architecture: pascal, memory: 2G}
gtx-1050-ti:
  {name: GeForce GTX 1050 Ti, ids: 1c21 1c61 1c82 1c8c 1c8f, type: gtx1050ti, architecture: pascal, memory: 4G}
gtx-1060-3gb: {name: GeForce GTX 1060 3GB, ids: 1b84 1c02, type: gtx1060, architecture: pascal, memory: 3G}
gtx-1060-6gb: {name: GeForce GTX 1060 6GB, ids: 1b83 1c03 1c06, type: gtx1060, architecture: pascal, memory: 6G}
gtx-1070: {name: GeForce GTX 1070, ids: 1b81 1ba1 1ba2 1be1, type: gtx1070, architecture: pascal, memory: 8G}
gtx-1070-ti: {name: GeForce GTX 1070 Ti, ids: 1b82, type: gtx1070ti, architecture: pascal, memory: 8G}
gtx-1080: {name: GeForce GTX 1080, ids: 1b80 1ba0 1be0, type: gtx1080, architecture: pascal, memory: 8G}
gtx-1080-ti: {name: GeForce GTX 1080 Ti, ids: 1b06, type: gtx1080ti, architecture: pascal, memory: 11G}
titan-x-pascal: {name: TITAN X (Pascal), ids: 1b00, type: titanx, architecture: pascal, memory: 12G}
titan-xp:
  {name: TITAN Xp, also: [TITAN Xp COLLECTORS EDITION], ids: 1b02, type: titanxp, architecture: pascal, memory: 12G}

# Volta
v100-pcie-16gb:
  {name: Tesla V100-PCIE-16GB, also: [Tesla V100-PCIE-16GB-LS], ids: 1db4, type: v100, architecture: volta, memory: 16G}
v100-pcie-32gb: {name: Tesla V100-PCIE-32GB, ids: 1db6, type: v100, architecture: volta, memory: 32G}
v100-sxm2-16gb:
  {name: Tesla V100-SXM2-16GB, also: [Tesla V100-SXM2-16GB-LS], ids: 1db1 1df5, type: v100, architecture: volta,
   memory: 16G}
v100-sxm2-32gb:
  {name: Tesla V100-SXM2-32GB, also: [Tesla V100-SXM2-32GB-LS], ids: 1db5, type: v100, architecture: volta, memory: 32G}
v100-sxm3-32gb:
  {name: Tesla V100-SXM3-32GB, also: [Tesla V100-SXM3-32GB-H], ids: 1db8, type: v100, architecture: volta, memory: 32G,
   switch: 2}
v100-fhhl-16gb: {name: Tesla V100-FHHL-16GB, ids: 1db3, type: v100, architecture: volta, memory: 16G}
v100-dgxs-16gb: {name: Tesla V100-DGXS-16GB, ids: 1db2, type: v100, architecture: volta, memory: 16G}
v100-dgxs-32gb: {name: Tesla V100-DGXS-32GB, ids: 1db7, type: v100, architecture: volta, memory: 32G}
v100s-pcie-32gb: {name: Tesla V100S-PCIE-32GB, ids: 1df6, type: v100s, architecture: volta, memory: 32G}
quadro-gv100: {name: Quadro GV100, ids: 1dba, type: gv100, architecture: volta, memory: 32G}
titan-v: {name: TITAN V, ids: 1d81, type: titanv, architecture: volta, memory: 12G}

# Turing
t4: {name: Tesla T4, ids: 1eb8, type: t4, architecture: turing, memory: 16G}
t4g: {name: T4G, ids: 1eb4, type: t4g, architecture: turing, memory: 16G}
t400: {name: T400, ids: 1fb2, type: t400, architecture: turing, memory: 2G}
t400-4gb: {name: T400 4GB, also: [T400E], ids: 1ff2, type: t400, architecture: turing, memory: 4G}
t600: {name: T600, ids: 1fb1, type: t600, architecture: turing, memory: 4G}
t1000: {name: T1000, ids: 1fb0, type: t1000, architecture: turing, memory: 4G}
t1000-8gb: {name: T1000 8GB, ids: 1ff0, type: t1000, architecture: turing, memory: 8G}
quadro-rtx-4000: {name: Quadro RTX 4000, ids: 1eb1 1eb6, type: rtx4000, architecture: turing, memory: 8G}
quadro-rtx-5000: {name: Quadro RTX 5000, ids: 1eb0 1eb5 1ef5, type: rtx5000, architecture: turing, memory: 16G}
quadro-rtx-6000: {name: Quadro RTX 6000, ids: 1e30 1e78 1e36, type: rtx6000, architecture: turing, memory: 24G}
quadro-rtx-8000: {name: Quadro RTX 8000, ids: 1e30 1e78, type: rtx8000, architecture: turing, memory: 48G}
gtx-1650:
  {name: GeForce GTX 1650, ids: 1f0a 1f82 1f91 1f96 1f99 1f9d 1fdd 2188, type: gtx1650, architecture: turing,
   memory: 4G}
gtx-1650-super: {name: GeForce GTX 1650 SUPER, ids: 2187, type: gtx1650super, architecture: turing, memory: 4G}
gtx-1660: {name: GeForce GTX 1660, ids: 2184, type: gtx1660, architecture: turing, memory: 6G}
gtx-1660-super: {name: GeForce GTX 1660 SUPER, ids: 21c4, type: gtx1660super, architecture: turing, memory: 6G}
gtx-1660-ti: {name: GeForce GTX 1660 Ti, ids: 2182 2191 21d1, type: gtx1660ti, architecture: turing, memory: 6G}
rtx-2060:
  {name: GeForce RTX 2060, ids: 1e89 1f03 1f08 1f11 1f12 1f15 1f51 1f55, type: rtx2060, architecture: turing,
   memory: 6G}
rtx-2060-super:
  {name: GeForce RTX 2060 SUPER, ids: 1f06 1f42 1f47, type: rtx2060super, architecture: turing, memory: 8G}
rtx-2070: {name: GeForce RTX 2070, ids: 1f02 1f07 1f10 1f14 1f50 1f54, type: rtx2070, architecture: turing, memory: 8G}
rtx-2070-super:
  {name: GeForce RTX 2070 SUPER, ids: 1e84 1ec2 1ec7, type: rtx2070super, architecture: turing, memory: 8G}
rtx-2080: {name: GeForce RTX 2080, ids: 1e82 1e87 1e90 1ed0, type: rtx2080, architecture: turing, memory: 8G}
rtx-2080-super: {name: GeForce RTX 2080 SUPER, ids: "1e81", type: rtx2080super, architecture: turing, memory: 8G}
rtx-2080-ti: {name: GeForce RTX 2080 Ti, ids: 1e04 1e07, type: rtx2080ti, architecture: turing, memory: 11G}
titan-rtx: {name: TITAN RTX, ids: "1e02", type: titanrtx, architecture: turing, memory: 24G}

# Ampere
a2: {name: A2, ids: 25b6, type: a2, architecture: ampere, memory: 16G}
a10: {name: A10, ids: 2236, type: a10, architecture: ampere, memory: 24G}
a10g: {name: A10G, ids: 2237, type: a10g, architecture: ampere, memory: 24G}
a16: {name: A16, ids: 25b6, type: a16, architecture: ampere, memory: 16G}
a30:
  {name: A30, ids: 20b7, type: a30, architecture: ampere, memory: 24G, mig: four 1g.6gb 2g.12gb 4g.24gb,
   multiprocessors: [14, 28, 56]}
a40: {name: A40, ids: 2235, type: a40, architecture: ampere, memory: 48G}
a100-pcie-40gb:
  {name: A100-PCIE-40GB, ids: 20f1 20b1, type: a100, architecture: ampere, memory: 40G,
   mig: &mig-40 seven 1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb, multiprocessors: &ga100 [14, 14, 28, 42, 56, 98]}
a100-pcie-80gb:
  {name: A100 80GB PCIe, ids: 20b5, type: a100, architecture: ampere, memory: 80G,
   mig: &mig-80 seven 1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb, multiprocessors: *ga100}
a100-sxm4-40gb:
  {name: A100-SXM4-40GB, also: [A100-PG509-200], ids: 20b0, type: a100, architecture: ampere, memory: 40G, switch: 3,
   mig: *mig-40, multiprocessors: *ga100}
a100-sxm4-80gb:
  {name: A100-SXM4-80GB, ids: 20b2, type: a100, architecture: ampere, memory: 80G, switch: 3, mig: *mig-80,
   multiprocessors: *ga100}
a100-sxm-64gb: {name: A100-SXM-64GB, ids: 20b3, type: a100, architecture: ampere, memory: 64G}
a800-40gb-active:
  {name: A800 40GB Active, ids: 20f6, type: a800, architecture: ampere, memory: 40G, min_driver: 535, mig: *mig-40,
   multiprocessors: *ga100}
a800-pcie-80gb:
  {name: A800 80GB PCIe, ids: 20f5, type: a800, architecture: ampere, memory: 80G, mig: *mig-80,
   multiprocessors: *ga100}
a800-sxm4-40gb:
  {name: A800-SXM4-40GB, ids: 20bd, type: a800, architecture: ampere, memory: 40G, min_driver: 535, switch: 3,
   mig: *mig-40, multiprocessors: *ga100}
a800-sxm4-80gb:
  {name: A800-SXM4-80GB, ids: 20f3, type: a800, architecture: ampere, memory: 80G, switch: 3, mig: *mig-80,
   multiprocessors: *ga100}
rtx-a400: {name: RTX A400, ids: 25b2, type: a400, architecture: ampere, memory: 4G, min_driver: 550}
rtx-a1000: {name: RTX A1000, ids: 25b0, type: a1000, architecture: ampere, memory: 8G, min_driver: 550}
rtx-a2000: {name: RTX A2000, ids: 2531, type: a2000, architecture: ampere, memory: 6G}
rtx-a2000-12gb: {name: RTX A2000 12GB, ids: 2571, type: a2000, architecture: ampere, memory: 12G}
rtx-a4000: {name: RTX A4000, also: [RTX A4000H], ids: 24b0 24b1, type: a4000, architecture: ampere, memory: 16G}
rtx-a4500: {name: RTX A4500, ids: 2232, type: a4500, architecture: ampere, memory: 20G}
rtx-a5000: {name: RTX A5000, ids: 2231, type: a5000, architecture: ampere, memory: 24G}
rtx-a5500: {name: RTX A5500, ids: 2233, type: a5500, architecture: ampere, memory: 24G}
rtx-a6000: {name: RTX A6000, ids: 2230, type: a6000, architecture: ampere, memory: 48G}
rtx-3050: {name: GeForce RTX 3050, ids: 2507 2582 2584, type: rtx3050, architecture: ampere, memory: 8G}
rtx-3060: {name: GeForce RTX 3060, ids: 2487 24c7 2503 2504 2544, type: rtx3060, architecture: ampere, memory: 12G}
rtx-3060-ti: {name: GeForce RTX 3060 Ti, ids: 2414 2486 2489 24c9, type: rtx3060ti, architecture: ampere, memory: 8G}
rtx-3070: {name: GeForce RTX 3070, ids: 2484 2488, type: rtx3070, architecture: ampere, memory: 8G}
rtx-3070-ti: {name: GeForce RTX 3070 Ti, ids: 2207 2482, type: rtx3070ti, architecture: ampere, memory: 8G}
rtx-3080: {name: GeForce RTX 3080, ids: 2206 2216, type: rtx3080, architecture: ampere, memory: 10G}
rtx-3080-12gb: {name: GeForce RTX 3080, ids: 220a, type: rtx3080, architecture: ampere, memory: 12G}
rtx-3080-ti: {name: GeForce RTX 3080 Ti, ids: 2208, type: rtx3080ti, architecture: ampere, memory: 12G}
rtx-3090: {name: GeForce RTX 3090, ids: 2204, type: rtx3090, architecture: ampere, memory: 24G}
rtx-3090-ti: {name: GeForce RTX 3090 Ti, ids: 2203, type: rtx3090ti, architecture: ampere, memory: 24G}

# Ada
l2: {name: L2, ids: 27b6, type: l2, architecture: ada, memory: 24G, min_driver: 535}
l4: {name: L4, ids: 27b8, type: l4, architecture: ada, memory: 24G}
l20: {name: L20, ids: 26ba, type: l20, architecture: ada, memory: 48G, min_driver: 535}
l40: {name: L40, ids: 26b5, type: l40, architecture: ada, memory: 48G}
l40s: {name: L40S, ids: 26b9, type: l40s, architecture: ada, memory: 48G, min_driver: 535}
rtx-2000-ada:
  {name: RTX 2000 Ada Generation, also: [RTX 2000E Ada Generation], ids: 28b0, type: rtx2000ada, architecture: ada,
   memory: 16G, min_driver: 550}
rtx-4000-ada:
  {name: RTX 4000 Ada Generation, ids: 27b2, type: rtx4000ada, architecture: ada, memory: 20G, min_driver: 535}
rtx-4000-sff-ada: {name: RTX 4000 SFF Ada Generation, ids: 27b0, type: rtx4000sffada, architecture: ada, memory: 20G}
rtx-4500-ada:
  {name: RTX 4500 Ada Generation, ids: 27b1, type: rtx4500ada, architecture: ada, memory: 24G, min_driver: 535}
rtx-5000-ada:
  {name: RTX 5000 Ada Generation, ids: 26b2, type: rtx5000ada, architecture: ada, memory: 32G, min_driver: 535}
rtx-5880-ada:
  {name: RTX 5880 Ada Generation, ids: 26b3, type: rtx5880ada, architecture: ada, memory: 48G, min_driver: 535}
rtx-6000-ada: {name: RTX 6000 Ada Generation, ids: 26b1, type: rtx6000ada, architecture: ada, memory: 48G}
rtx-4060: {name: GeForce RTX 4060, ids: 2808 2882, type: rtx4060, architecture: ada, memory: 8G}
rtx-4060-ti-8gb: {name: GeForce RTX 4060 Ti, ids: 2788 2803, type: rtx4060ti, architecture: ada, memory: 8G}
rtx-4060-ti-16gb: {name: GeForce RTX 4060 Ti, ids: 2805, type: rtx4060ti, architecture: ada, memory: 16G}
rtx-4070: {name: GeForce RTX 4070, ids: 2709 2786, type: rtx4070, architecture: ada, memory: 12G}
rtx-4070-super:
  {name: GeForce RTX 4070 SUPER, ids: 2783, type: rtx4070super, architecture: ada, memory: 12G, min_driver: 550}
rtx-4070-ti: {name: GeForce RTX 4070 Ti, ids: 2782, type: rtx4070ti, architecture: ada, memory: 12G}
rtx-4070-ti-super:
  {name: GeForce RTX 4070 Ti SUPER, ids: 2689 2705, type: rtx4070tisuper, architecture: ada, memory: 16G,
   min_driver: 550}
rtx-4080: {name: GeForce RTX 4080, ids: 2704, type: rtx4080, architecture: ada, memory: 16G}
rtx-4080-super:
  {name: GeForce RTX 4080 SUPER, ids: 2702, type: rtx4080super, architecture: ada, memory: 16G, min_driver: 550}
rtx-4090: {name: GeForce RTX 4090, ids: 2684, type: rtx4090, architecture: ada, memory: 24G}
rtx-4090-d: {name: GeForce RTX 4090 D, ids: 2685, type: rtx4090d, architecture: ada, memory: 24G, min_driver: 550}

# Hopper
h100-pcie-80gb:
  {name: H100 PCIe, ids: 2331, type: h100, architecture: hopper, memory: 80G, mig: *mig-80,
   multiprocessors: &gh100-pcie [14, 14, 30, 46, 62, 114]}
h100-sxm5-80gb:
  {name: H100 80GB HBM3, ids: 2330, type: h100, architecture: hopper, memory: 80G, switch: 4, mig: *mig-80,
   multiprocessors: &gh100 [16, 26, 32, 60, 64, 132]}
h100-nvl:
  {name: H100 NVL, ids: 2321, type: h100, architecture: hopper, memory: 94G, min_driver: 535,
   mig: &mig-94 seven 1g.12gb 1g.24gb 2g.24gb 3g.47gb 4g.47gb 7g.94gb, multiprocessors: *gh100}
h100-sxm5-94gb:
  {name: H100, ids: 2339, type: h100, architecture: hopper, memory: 94G, switch: 4, mig: *mig-94,
   multiprocessors: *gh100}
h200-nvl:
  {name: H200 NVL, ids: 233b, type: h200, architecture: hopper, memory: 141G, min_driver: 565,
   mig: &mig-141 seven 1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb, multiprocessors: *gh100}
h200-sxm5-141gb:
  {name: H200, ids: 2335, type: h200, architecture: hopper, memory: 141G, min_driver: 550, switch: 4, mig: *mig-141,
   multiprocessors: *gh100}
h800-pcie-80gb:
  {name: H800 PCIe, ids: 2322, type: h800, architecture: hopper, memory: 80G, mig: *mig-80,
   multiprocessors: *gh100-pcie}
h800-sxm5-80gb:
  {name: H800, ids: 2324, type: h800, architecture: hopper, memory: 80G, switch: 4, mig: *mig-80,
   multiprocessors: *gh100}
h800-nvl:
  {name: H800 NVL, ids: 233a, type: h800, architecture: hopper, memory: 94G, min_driver: 535, mig: *mig-94,
   multiprocessors: *gh100}
h20:
  {name: H20, ids: 2329, type: h20, architecture: hopper, memory: 96G, min_driver: 535, switch: 4,
   mig: seven 1g.12gb 1g.24gb 2g.24gb 3g.48gb 4g.48gb 7g.96gb}
h20-3e: {name: H20-3e, ids: 232c, type: h203e, architecture: hopper, memory: 141G, min_driver: 535, switch: 4}
# The 120GB and 480GB in its names are the processor's memory.
gh200-96gb:
  {name: GH200 120GB, also: [GH200 480GB], ids: 2342, type: gh200, architecture: hopper, memory: 96G, min_driver: 535,
   open_only: true, platform: sbsa}
gh200-144gb:
  {name: GH200 144G HBM3e, ids: 2348, type: gh200, architecture: hopper, memory: 144G, min_driver: 565, open_only: true,
   platform: sbsa}

# Blackwell
b200:
  {name: B200, ids: 2901, type: b200, architecture: blackwell, memory: 180G, switch: 5,
   mig: seven 1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb}
b300: {name: B300 SXM6 AC, ids: 3182, type: b300, architecture: blackwell, memory: 269G, switch: 5, min_driver: 580}
gb200: {name: GB200, ids: 2941, type: gb200, architecture: blackwell, memory: 186G, platform: sbsa}
gb300: {name: GB300, ids: 31c2, type: gb300, architecture: blackwell, memory: 278G, min_driver: 580, platform: sbsa}
# It shares this memory with the processor.
gb10: {name: GB10, ids: "2e12", type: gb10, architecture: blackwell, memory: 128G, min_driver: 580, platform: sbsa}
rtx-pro-2000: {name: RTX PRO 2000 Blackwell, ids: 2d30, type: rtxpro2000, architecture: blackwell, memory: 16G}
rtx-pro-4000: {name: RTX PRO 4000 Blackwell, ids: 2c34, type: rtxpro4000, architecture: blackwell, memory: 24G}
rtx-pro-4000-sff:
  {name: RTX PRO 4000 Blackwell SFF Edition, ids: 2c33, type: rtxpro4000sff, architecture: blackwell, memory: 24G}
rtx-pro-4500: {name: RTX PRO 4500 Blackwell, ids: 2c31, type: rtxpro4500, architecture: blackwell, memory: 32G}
rtx-pro-4500-server:
  {name: RTX PRO 4500 Blackwell Server Edition, ids: 2c3a, type: rtxpro4500server, architecture: blackwell, memory: 32G,
   min_driver: 580}
rtx-pro-5000: {name: RTX PRO 5000 Blackwell, ids: 2bb3, type: rtxpro5000, architecture: blackwell, memory: 48G}
rtx-pro-5000-72gb:
  {name: RTX PRO 5000 72GB Blackwell, ids: 2bb3, type: rtxpro5000, architecture: blackwell, memory: 72G,
   min_driver: 580}
rtx-pro-6000:
  {name: RTX PRO 6000 Blackwell Workstation Edition,
   also: [RTX PRO 6000 Blackwell Max-Q Workstation Edition, RTX PRO 6000 Blackwell Server Edition], ids: 2bb1 2bb4 2bb5,
   type: rtxpro6000, architecture: blackwell, memory: 96G}
rtx-6000d: {name: RTX 6000D, ids: 2bb9, type: rtx6000d, architecture: blackwell, memory: 84G, min_driver: 580}
rtx-5050: {name: GeForce RTX 5050, ids: 2d83, type: rtx5050, architecture: blackwell, memory: 8G, min_driver: 575}
rtx-5060: {name: GeForce RTX 5060, ids: 2d05, type: rtx5060, architecture: blackwell, memory: 8G}
rtx-5060-ti-8gb: {name: GeForce RTX 5060 Ti, ids: 2d04, type: rtx5060ti, architecture: blackwell, memory: 8G}
rtx-5060-ti-16gb: {name: GeForce RTX 5060 Ti, ids: 2d04, type: rtx5060ti, architecture: blackwell, memory: 16G}
rtx-5070: {name: GeForce RTX 5070, ids: 2f04, type: rtx5070, architecture: blackwell, memory: 12G}
rtx-5070-ti: {name: GeForce RTX 5070 Ti, ids: 2c05, type: rtx5070ti, architecture: blackwell, memory: 16G}
rtx-5080: {name: GeForce RTX 5080, ids: 2c02, type: rtx5080, architecture: blackwell, memory: 16G}
rtx-5090: {name: GeForce RTX 5090, ids: 2b85, type: rtx5090, architecture: blackwell, memory: 32G}
rtx-5090-d: {name: GeForce RTX 5090 D, ids: 2b87, type: rtx5090d, architecture: blackwell, memory: 32G}
rtx-5090-d-v2:
  {name: GeForce RTX 5090 D v2, ids: 2b8c, type: rtx5090dv2, architecture: blackwell, memory: 24G, min_driver: 580}
