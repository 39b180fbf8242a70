# A simulated chemical plant: two normal runs (d00 is stored transposed) and 21 with a fault after row 160.
plant: tennessee-eastman
source:
  address: https://raw.githubusercontent.com/camaramm/tennessee-eastman-profBraatz/df23f0ae22127db9c1d954ba456788c4d4c5470d/
  licence: University of Illinois/NCSA
  credit: >-
    Braatz group, University of Illinois (Chiang, Russell and Braatz, 2001), after Downs and Vogel, 1993.
  history: [d00_te.dat]
  files:
    d00.dat: 4c3c0b11eefacf93e5d2529e2866d7a625e37aa9153d0f95fae17a6c9e560deb
    d00_te.dat: 57d56da4199e3d73582855d810be1d13d931386fd728bf1694798c7b0a03678c
    d01_te.dat: e7e6992fb39664e739fccbc001a1c5d5f7cb21829544f734ca3f282c26f680e5
    d02_te.dat: a34bd9c3693fa96bd3ee533fb7fbe29a9d226a4e3250b585ef1308e1136dbfb0
    d03_te.dat: b7bf6f2ed7cff0a5577898b009edd252b9bdf6ee9ff7dbeacf9af9aa4c6abace
    d04_te.dat: 1ccb488dd5feac11aad54623451168abef066229e685872597897800363916f9
    d05_te.dat: 1def7258a2865aeead699d52c8cf926fbf34c1467aaf298121987ab858fd0888
    d06_te.dat: 8a3adc7121eaa9b9300c27f9c57a8ab356315401cb964310a4a8244dd34bf79d
    d07_te.dat: e01b7c81daf9fccc4495cbde5658296918276b3c078044893f6e945dd91d3446
    d08_te.dat: c0637f02f23b79890b43cfee9604818ad6d7f81532223d76acf1da0d6e2a2cc1
    d09_te.dat: 513df6c3a4fd48e0eaddb0002cd8cdab3a78a5c83c47883bb52d2dc6c2472428
    d10_te.dat: 3a278be79d8d111fc60be3cfb4f961c28e2dc632f17eb519886aa0f95864ffc6
    d11_te.dat: 6d60a4c932d918e1ab26ae5d16320936a665f3aad3f05482d23f5c4550b9f29a
    d12_te.dat: 2180fcecb01d1b110b429ba2969d6b18dcc625599e3640e54f69afa32dccbe50
    d13_te.dat: 2e34e0c427d6e41d77d6cae76550b7e95004f9f13bc093278ecf5c282a1c9f03
    d14_te.dat: e8976d056c0769cebbcec3bcba89d2468040ccae7acbea55ebc3b2e56b217396
    d15_te.dat: a7242b956837bec8ca7f224d01805247f2aea6ea868eaa064e068b5c0761b1e5
    d16_te.dat: 8381d7371aac49b498e7bf93149b77a0a6bbeffe73520881dcbe8ae96277244d
    d17_te.dat: 27d2d72052064e3cbb7a45df8073f15bb83b77403f532616e73c8869b043e7c9
    d18_te.dat: 1db5b93a7daa58ed1b641845b58ad818546ced7f3de866c086da18a7ebef5041
    d19_te.dat: c24dd77f787f89347273addc8a453d79f0b99edd64d43be11a5e0907bd515c5f
    d20_te.dat: e54035eda95311f13dd095f87607d97a89b7541afa2a3f68af098f33a5e2e6e5
    d21_te.dat: b6823aa09638cd59cb168bc24f991b6d4d557d8aea62b0b2a87ee67c21ba5a83
