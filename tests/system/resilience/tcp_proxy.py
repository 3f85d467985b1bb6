"""A loopback TCP proxy that can cut the link between two parties."""

import socket
import threading
from contextlib import suppress

from fedid_cli.local import scaffold


class TcpProxy:
    def __init__(self, target_address):
        host, _, port = target_address.rpartition(":")
        self._target, self._port = (host, int(port)), scaffold.find_free_port_range(1)
        self.address = f"127.0.0.1:{self._port}"
        self._sockets, self._is_forwarding = [], threading.Event()
        self.restore_link()

    def refuse_connections(self):
        """Close the port and every connection, as a firewall that rejects packets does."""
        sockets, self._sockets = self._sockets, []
        for open_socket in sockets:
            with open_socket, suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def drop_packets(self):
        """Forward nothing and close nothing. The data arrives after `restore_link`, as TCP retransmits it."""
        self._is_forwarding.clear()

    def restore_link(self):
        if not self._sockets:
            self._sockets.append(socket.create_server(("127.0.0.1", self._port)))
            threading.Thread(target=self._accept_connections, args=self._sockets[:1], daemon=True).start()
        self._is_forwarding.set()

    def _accept_connections(self, listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._connect_target, args=listener.accept()[:1], daemon=True).start()

    def _connect_target(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as target:
            self._sockets += [client, target]
            threading.Thread(target=self._forward_data, args=(target, client), daemon=True).start()
            self._forward_data(client, target)

    def _forward_data(self, source, destination):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._is_forwarding.wait()
                destination.sendall(data)
        self._is_forwarding.wait()
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)
