"""MNO as the paper writes it, on the weights of pointop's modules. Tests and benchmarks compare against this."""

import torch
import torch.nn.functional as F
from torch import nn

from pointop_mno.operators import GlobalOperator, LocalOperator, MicroOperator


def apply(module, x):
    if isinstance(module, nn.Sequential):
        for layer in module:
            x = apply(layer, x)
        return x
    return F.linear(x, module.weight, module.bias) if isinstance(module, nn.Linear) else module(x)


def nearest(positions, k):
    return torch.cdist(positions, positions).topk(min(k, positions.shape[1]), largest=False).indices


def global_operator(op, x):  # equation 3
    w = apply(op.projector, x)
    z = w.mT.softmax(dim=2) @ x
    attention = op.mix.attention
    normed = op.mix.attention_norm(z)
    parts = (apply(attention.query, normed), *apply(attention.key_value, normed).chunk(2, dim=-1))
    q, k, v = (part.unflatten(-1, (attention.heads, -1)).transpose(1, 2) for part in parts)
    z = z + apply(attention.output, ((q @ k.mT / q.shape[-1] ** 0.5).softmax(dim=-1) @ v).transpose(1, 2).flatten(2))
    z = z + apply(op.mix.feed_forward, op.mix.feed_forward_norm(z))
    return apply(op.output, w.softmax(dim=2) @ z)


def local_operator(op, x, positions, graph):  # equations 4 and 5
    clouds = torch.arange(len(x), device=x.device)[:, None, None]
    q, k, v = (apply(layer, x) for layer in (op.query, op.key, op.value))
    offsets = (positions[:, :, None] - positions[clouds, graph]) / op.spacing
    dp = apply(op.position_out, apply(op.position_in, offsets).relu())
    dx = q[:, :, None] - k[clouds, graph]
    alpha = apply(op.weight_out, apply(op.weight_in, dx + dp).relu()).softmax(dim=2)
    return apply(op.output, (alpha * (v[clouds, graph] + dp)).sum(dim=2))


def micro_operator(op, x):  # equation 6
    return x + apply(op.score, x).sigmoid() * x


def operator(op, x, positions, graph):
    if isinstance(op, LocalOperator):
        return local_operator(op, x, positions, graph)
    return {GlobalOperator: global_operator, MicroOperator: micro_operator}[type(op)](op, x)


def network(net, positions, features, graph):  # equations 1 and 2
    x = apply(net.encoder.mlp, torch.cat([positions, features], dim=-1))
    for block in net.processor.blocks:
        normed = block.norm(x)
        x = x + sum(operator(op, normed, positions, graph) for op in block.operators)
        x = x + apply(block.fuse, x)
    return apply(net.decoder.mlp, net.decoder.norm(x))
