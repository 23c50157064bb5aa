"""Compiles the Triton kernels for a GPU that need not be here, and prints their resources as JSON."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from pointop_mno import fused

BF16 = ("centre", "key", "value", "key_map", "value_map", "logit_map", "scratch")


def resources(direction, capability, k, width):
    kernel = getattr(fused, f"{direction}_kernel")
    sizes = fused.launch_options(kernel, k, width, 3, capability)
    options = {name: sizes.pop(name) for name in ("num_warps", "num_stages")}
    types = {"indices": "*i64", "count": "i32"} | dict.fromkeys(BF16, "*bf16") | dict.fromkeys(sizes, "constexpr")
    signature = {name: types.get(name, "*fp32") for name in kernel.arg_names}
    aligned = {(index,): [["tt.divisibility", 16]] for index, kind in enumerate(signature.values()) if kind[0] == "*"}
    source = ASTSource(kernel, signature, constexprs=sizes, attrs=aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)
    ptx = compiled.asm["ptx"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [
            triton.knobs.nvidia.ptxas.path,
            "-v",
            "--gpu-name",
            re.search(r"\.target (\w+)", ptx)[1],
            "kernel.ptx",
        ]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return {
        "shared": compiled.metadata.shared,
        "registers": int(re.search(r"Used (\d+) registers", report)[1]),
        "spilled": int(re.search(r"(\d+) bytes spill stores", report)[1]),
        "tensor_cores": "mma" in ptx,
    }


if __name__ == "__main__":
    capability, k, width = map(int, sys.argv[1:])
    print(json.dumps({direction: resources(direction, capability, k, width) for direction in ("forward", "backward")}))
