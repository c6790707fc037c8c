"""Answers lists of greedy jobs with vLLM, a JSON line each. An empty list clears its cache.

With `--model` and the other options of vLLM's server, it is that server.
"""

import json
import os
import runpy
import sys


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_HOST_IP="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
        VLLM_CPU_KVCACHE_SPACE="2",
        VLLM_CPU_OMP_THREADS_BIND="nobind",
        TORCHDYNAMO_DISABLE="1",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",
    )
    if "--model" in sys.argv:
        runpy.run_module("vllm.entrypoints.openai.api_server", run_name="__main__")
        return
    from vllm import LLM, SamplingParams

    folder, dtype = sys.argv[1:]
    engine = LLM(
        folder,
        dtype=dtype,
        enforce_eager=True,
        enable_prefix_caching=True,
        max_model_len=1024,
        generation_config="vllm",
    )
    for line in sys.stdin:
        jobs, outputs = json.loads(line), []
        if not jobs:
            engine.reset_prefix_cache()
        prompts = [{"prompt_token_ids": context} for context, *_ in jobs]
        settings = [
            SamplingParams(
                temperature=0, max_tokens=most, stop_token_ids=stop, logprobs=top or None, detokenize=False
            )
            for _, most, stop, top in jobs
        ]
        for answer in engine.generate(prompts, settings, use_tqdm=False) if jobs else ():
            output = answer.outputs[0]
            steps = [
                sorted(step.items(), key=lambda item: -item[1].logprob) for step in output.logprobs or ()
            ]
            ids = [[token for token, _ in step] for step in steps]
            values = [[entry.logprob for _, entry in step] for step in steps]
            outputs.append([list(output.token_ids), [step[0] for step in values], ids, values])
        print(json.dumps(outputs), file=answers, flush=True)


if __name__ == "__main__":
    main()
