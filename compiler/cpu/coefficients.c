// Written by scripts/fit_coefficients.py: change that, not this.
#include "cpu/coefficients.h"

const Coefficients f32_coefficients = {
    // Relative error 3.4e-09.
    .exp = {5, {0x1.fffffcp-2, 0x1.55548ap-3, 0x1.5558a0p-5, 0x1.123f78p-7, 0x1.6a687ap-10}},
    // Relative error 1.3e-08.
    .exp2 = {6,
             {0x1.62e430p-1, 0x1.ebfbdep-3, 0x1.c6afa2p-5, 0x1.3b2c48p-7, 0x1.5ef25ep-10,
              0x1.428aa4p-13}},
    // Relative error 5.6e-08.
    .tanh = {2, {-0x1.554fe8p-2, 0x1.0c7ee2p-3}},
    // Relative error 2.4e-08.
    .sinh = {3, {0x1.555598p-3, 0x1.10f768p-7, 0x1.ab3fd0p-13}},
    // Relative error 7.9e-08.
    .erf = {8,
            {-0x1.a0be86p+0, -0x1.d63dc0p-1, -0x1.2fda1ap-3, 0x1.cad54ap-6, -0x1.0ec3c6p-11,
             -0x1.a8f8bep-10, 0x1.f24728p-12, -0x1.8cefcep-15}},
    // Relative error 8.1e-10.
    .log = {3, {0x1.55557ap-1, 0x1.995ed6p-2, 0x1.31e096p-2}},
    // Relative error 8.5e-12.
    .pow = {3, {0x1.999a00p-2, 0x1.245280p-2, 0x1.dfa11ep-3}},
    // Relative error 4.6e-09.
    .sin = {3, {-0x1.555544p-3, 0x1.1106aep-7, -0x1.990f92p-13}},
    // Relative error 1.6e-10.
    .cos = {4, {-0x1.000000p-1, 0x1.555548p-5, -0x1.6c0afep-10, 0x1.9995d6p-16}},
    // Relative error 4.9e-09.
    .asin = {5, {0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b72p-5, 0x1.8c415ap-6, 0x1.5959aap-5}},
    // Relative error 1.7e-08.
    .atan = {8,
             {-0x1.5554dcp-2, 0x1.9978ecp-3, -0x1.230a98p-3, 0x1.b4defep-4, -0x1.3551f4p-4,
              0x1.61f270p-5, -0x1.0c1de8p-6, 0x1.7eb5b4p-9}},
    .ln2 = {2, {0x1.62e400p-1, 0x1.7f7d1cp-20}},
    .two_thirds = {2, {0x1.555556p-1, -0x1.555556p-26}},
    .half_pi = {3, {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50}},
    .half_pi_short = {4, {0x1.922000p+0, -0x1.2ae000p-18, -0x1.dea000p-31, 0x1.184698p-44}},
    .erf_pieces[0] = {9,
                      {0x0.0p+0, 0x1.20dd76p+0, -0x1.456054p-18, -0x1.8114c8p-2, -0x1.61de8ep-12,
                       0x1.cf8e20p-4, 0x1.08b1d2p-9, -0x1.170224p-5, 0x1.3a1f96p-7}},
    .erf_pieces[1] = {9,
                      {0x1.af767ap-1, 0x1.a911a6p-2, -0x1.a907c0p-2, 0x1.1a7dfep-3, 0x1.24d0c8p-4,
                       -0x1.3699ccp-4, 0x1.f74c20p-7, 0x1.90c26ap-8, -0x1.45a084p-9}},
    .erf_pieces[2] = {9,
                      {0x1.fd9ae2p-1, 0x1.529bf6p-6, -0x1.52a9d8p-5, 0x1.8bb3cep-5, -0x1.1dd4b8p-5,
                       0x1.d9b488p-7, -0x1.03bac8p-9, -0x1.cbd1eep-11, 0x1.4f1348p-12}},
    .erf_pieces[3] = {9,
                      {0x1.fffd1ap-1, 0x1.244b20p-13, -0x1.b5ef56p-12, 0x1.9b3c1ep-11,
                       -0x1.0a535ep-10, 0x1.e665cap-11, -0x1.2e317ap-11, 0x1.ca2db8p-13,
                       -0x1.3da532p-15}},
};

const Coefficients f64_coefficients = {
    // Relative error 4.2e-18.
    .exp = {10,
            {0x1.000000000000bp-1, 0x1.55555555554f7p-3, 0x1.555555555006ap-5, 0x1.1111111127fc4p-7,
             0x1.6c16c185edb77p-10, 0x1.a01a012ba1946p-13, 0x1.a019953a61e31p-16,
             0x1.71df1c7e0e6f2p-19, 0x1.28b1f2e230077p-22, 0x1.ad96e32df8351p-26}},
    // Relative error 3.3e-17.
    .exp2 = {11,
             {0x1.62e42fefa39efp-1, 0x1.ebfbdff82c58ep-3, 0x1.c6b08d704a1a9p-5,
              0x1.3b2ab6fba3b96p-7, 0x1.5d87fe78878a2p-10, 0x1.4309130358fdap-13,
              0x1.ffcbfcc283878p-17, 0x1.62bfe3b0991ccp-20, 0x1.b5248c8c8272fp-24,
              0x1.e5ec6e4ccacf5p-28, 0x1.ea1da6a133279p-32}},
    // Relative error 4.2e-18.
    .tanh = {6,
             {-0x1.55555555554bap-2, 0x1.11111110e0189p-3, -0x1.ba1ba1156e772p-5,
              0x1.664ec9117624bp-6, -0x1.223c4064ea2edp-7, 0x1.c379e681d5728p-9}},
    // Relative error 2.5e-19.
    .sinh = {7,
             {0x1.5555555555556p-3, 0x1.111111111101ep-7, 0x1.a01a01a0372b4p-13,
              0x1.71de3a3afd300p-19, 0x1.ae6470025a762p-26, 0x1.6116ecf4b1ed4p-33,
              0x1.b5cbb8e12cbb1p-41}},
    // Relative error 2.6e-16.
    .erf = {21, {-0x1.a0be83d8d032bp+0,  -0x1.d63ed74995db7p-1,  -0x1.2fa7eecae108ep-3,
                 0x1.c4242cd443beap-6,   0x1.3c778b28a18b5p-12,  -0x1.40bfe3acf232fp-9,
                 0x1.be67b78c51d3bp-11,  -0x1.3b6c36ef92d43p-15, -0x1.837e8e585e2a7p-14,
                 0x1.5d84f6fd1e579p-15,  -0x1.aadc0ec52dcd4p-19, -0x1.944c3ba7cda6cp-18,
                 0x1.1b0854312d94cp-18,  -0x1.c3e6d7f9cc265p-20, 0x1.fff1122dcf71bp-22,
                 -0x1.afbed5edb9860p-24, 0x1.0f63964fb0c0ap-26,  -0x1.ef91d47eb44c1p-30,
                 0x1.369ecbe58e343p-33,  -0x1.dd820133f2302p-38, 0x1.5279f0599397cp-43}},
    // Relative error 1.2e-18.
    .log = {7,
            {0x1.5555555555592p-1, 0x1.999999997ff2cp-2, 0x1.24924941e06d8p-2, 0x1.c71c521495520p-3,
             0x1.74663cffd2d23p-3, 0x1.39a1e35547fa2p-3, 0x1.2f04169b08100p-3}},
    // Relative error 1.1e-20.
    .pow = {7,
            {0x1.9999999999b30p-2, 0x1.2492492457d61p-2, 0x1.c71c722d674f6p-3, 0x1.745ce9e273f54p-3,
             0x1.3b1eec524e83ap-3, 0x1.0f7fe0578cfbfp-3, 0x1.0e431bf74413ep-3}},
    // Relative error 4.8e-18.
    .sin = {6,
            {-0x1.5555555555545p-3, 0x1.111111110f280p-7, -0x1.a01a019b51c8cp-13,
             0x1.71de34d0d8899p-19, -0x1.ae5de3340ce6cp-26, 0x1.5d6ceeb26b50bp-33}},
    // Relative error 7.5e-20.
    .cos = {7,
            {-0x1.0000000000000p-1, 0x1.5555555555548p-5, -0x1.6c16c16c149a8p-10,
             0x1.a01a019bef82ap-16, -0x1.27e4f77ea27efp-22, 0x1.1ee98dda08ccap-29,
             -0x1.8f7e378910c73p-37}},
    // Relative error 1.5e-17.
    .asin = {12,
             {0x1.5555555555390p-3, 0x1.333333336e7ebp-4, 0x1.6db6db427c84bp-5,
              0x1.f1c72c3820fc6p-6, 0x1.6e89f45698862p-6, 0x1.1c6be040219aep-6,
              0x1.c6fdde38fa004p-7, 0x1.8ec23dbe923acp-7, 0x1.abd5df1419000p-8,
              0x1.3ff03238fd4c2p-6, -0x1.09cc285043bffp-6, 0x1.056b08f9a1cd5p-5}},
    // Relative error 4.7e-18.
    .atan = {20, {-0x1.5555555555525p-2,  0x1.99999999954c1p-3,  -0x1.249249237c919p-3,
                  0x1.c71c717f441ffp-4,   -0x1.745d11a5f64f7p-4, 0x1.3b136640a86a4p-4,
                  -0x1.110e4e878317dp-4,  0x1.e1bb8962bf751p-5,  -0x1.ae5df936c651cp-5,
                  0x1.82d95062ea419p-5,   -0x1.59a02c50a38b4p-5, 0x1.2c26e2c957441p-5,
                  -0x1.e9e33102cd8adp-6,  0x1.6821973d7504cp-6,  -0x1.c75e05ed2de23p-7,
                  0x1.d774757fc458bp-8,   -0x1.79f4811b81dc4p-9, 0x1.b39b37c8bea7ep-11,
                  -0x1.3ee5110e41b58p-13, 0x1.bb6db99f296edp-17}},
    .ln2 = {2, {0x1.62e42fefa4000p-1, -0x1.8432a1b0e2634p-43}},
    .two_thirds = {2, {0x1.5555555555555p-1, 0x1.5555555555555p-55}},
    .half_pi = {3, {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}},
    .half_pi_short = {4,
                      {0x1.921fb54800000p+0, -0x1.de973dc800000p-31, -0x1.9d9cceb800000p-62,
                       -0x1.1fc8f8cbb5bf7p-93}},
};
