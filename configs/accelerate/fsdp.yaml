# Each process holds a slice of every layer, for a model that is too large for one GPU. `train.sharded` chooses it.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
fsdp_config:
  fsdp_version: 2
  fsdp_reshard_after_forward: true
  fsdp_cpu_ram_efficient_loading: false  # Every process reads the weights, and so can check them.
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
mixed_precision: "no"  # model.precision decides.
use_cpu: false
