# Each process holds the whole model. `train.processes` launches with this; docs/reference/models.md covers several machines.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
mixed_precision: "no"  # model.precision decides.
use_cpu: false
