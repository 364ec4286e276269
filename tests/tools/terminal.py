"""Runs tdc on a pseudo-terminal."""

import os
import pty
import select
import signal


class Terminal:
    def __init__(self, td, *arguments, **settings):
        env = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
        env |= {"TERM": "xterm", "HOME": str(td.folder)} | settings
        self.process, self.descriptor = pty.fork()
        if self.process == 0:
            os.chdir(td.folder)
            os.execve(td.executable, ["tdc", *arguments], env)
        self.unread = ""

    def expect(self, text):
        """What appears up to and including `text`."""
        while text not in self.unread:
            if not select.select([self.descriptor], [], [], 60)[0]:
                os.kill(self.process, signal.SIGKILL)
                raise TimeoutError(self.unread)
            self.unread += os.read(self.descriptor, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before + text

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def wait(self):
        status = os.waitpid(self.process, 0)[1]
        os.close(self.descriptor)
        return os.waitstatus_to_exitcode(status)
