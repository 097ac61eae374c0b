"""A page in headless Chromium, with the network off."""
import json
import subprocess

import pytest

from harness import DEADLINE, ROOT, need, read_line

MODULES = ROOT / "node_modules"


class Browser:
    """browser("keyboard.press", "Enter") calls that method of Playwright's page."""

    def __init__(self):
        if not (MODULES / "playwright-core").exists():
            pytest.skip("playwright-core is not installed; run npm ci")
        self.process = subprocess.Popen([need("node"), ROOT / "tests/browser/remote.mjs", need("chromium")],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        answer = json.loads(read_line(self.process))
        assert "error" not in answer, answer["error"]
        return answer.get("value")

    def close(self):
        try:
            self.process.communicate(timeout=DEADLINE)
        finally:
            self.process.kill()
