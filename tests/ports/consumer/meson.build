# A user's project. --prefer-static chooses the archives.
project('consumer', 'c')

executable('use-xco', '../../abi/consumer.c', dependencies: dependency('xco', version: '>=1.0'))
executable('use-xco-mt', '../../abi/consumer.c', dependencies: dependency('xco-mt'))
executable('use-xco-sched', '../../abi/consumer_sched.c', dependencies: dependency('xco-sched'))
executable('use-xco-hook', '../../abi/consumer_hook.c', dependencies: dependency('xco-hook'))
executable('use-xco-sim', '../../abi/consumer_sim.c', dependencies: dependency('xco-sim'))
executable('large-frame-sched', 'large_frame.c', dependencies: dependency('xco-sched'))
