"""`accelerate launch` for one machine, with every port on loopback. It takes the same arguments.

torch's processes trust whatever reaches them, and by default they listen on every interface.
"""

import os
import socket
import sys
from functools import partial
from typing import Any

from accelerate.commands.launch import launch_command, launch_command_parser
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.elastic.rendezvous import static_tcp_rendezvous

from ..core.errors import ExitStatus


def main() -> None:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    # Bound but not yet listening, since accelerate leaves a port that answers for one of torch's choice.
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    # The store ignores its host name when it listens, and no option of the launcher hands it a socket.
    rendezvous: Any = static_tcp_rendezvous
    rendezvous.TCPStore = partial(rendezvous.TCPStore, master_listen_fd=listener.detach())
    try:
        launch_command(launch_command_parser().parse_args([f"--main_process_port={port}", *sys.argv[1:]]))
    except ChildFailedError as error:
        # Any one decides, since the others fail or are stopped for want of it.
        if any(failure.exitcode == ExitStatus.BAD_INPUT for failure in error.failures.values()):
            sys.exit(ExitStatus.BAD_INPUT)
        sys.exit(str(error))


if __name__ == "__main__":
    main()
