"""The official SDKs behind one interface, so that one test runs over every API."""

import json
from dataclasses import dataclass

import anthropic
import openai

from tests.support.disputes import assistant

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
APIS = list(PATHS)
SDK_ERRORS = (openai.APIError, anthropic.APIError)
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)


def raw_request(api, messages, **more):
    return {"model": "mock", "input" if api == "responses" else "messages": messages, **more}


@dataclass
class Received:
    text: str
    calls: list
    id: str
    output_tokens: int
    headers: dict
    whole: object


class Client:
    """Streams go through each SDK's stream helper, which is the strictest reader."""

    def __init__(self, guard, api, stream=False, key="test-key"):
        self.api, self.stream = api, stream
        options = {"api_key": key, "max_retries": 0, "http_client": guard.http}
        if api == "anthropic":
            self.sdk = anthropic.Anthropic(base_url=guard.url, **options)
        elif api == "azure":
            self.sdk = openai.AzureOpenAI(azure_endpoint=guard.url, api_version="2025-04-01", **options)
        else:
            self.sdk = openai.OpenAI(base_url=f"{guard.url}/v1", **options)

    def ask(self, messages, headers=None, **more):
        more |= {"model": "mock", "extra_headers": headers}
        if self.api == "anthropic":
            return self._anthropic(messages=messages, max_tokens=100, **more)
        if self.api == "responses":
            return self._responses(input=messages, **more)
        return self._chat(messages=messages, **more)

    def tool_exchange(self, call, result):
        """A tool call and its result, as the next request carries them."""
        name, given = call
        if self.api == "anthropic":
            return [
                assistant([{"type": "tool_use", "id": "call_0", "name": name, "input": given}]),
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "call_0", "content": result}],
                },
            ]
        function = {"name": name, "arguments": json.dumps(given)}
        if self.api == "responses":
            return [
                {"type": "function_call", "call_id": "call_0", **function},
                {"type": "function_call_output", "call_id": "call_0", "output": result},
            ]
        return [
            assistant(None) | {"tool_calls": [{"id": "call_0", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "call_0", "content": result},
        ]

    def _call(self, resource, final, request):
        if not self.stream:
            response = resource.with_raw_response.create(**request)
            return response.parse(), response.headers
        with resource.stream(**request) as stream:
            response = stream.response if self.api == "anthropic" else stream._response
            return getattr(stream, final)(), response.headers

    def _chat(self, **request):
        whole, headers = self._call(self.sdk.chat.completions, "get_final_completion", request)
        message = whole.choices[0].message
        calls = [call.function.name for call in message.tool_calls or ()]
        return Received(message.content or "", calls, whole.id, whole.usage.completion_tokens, headers, whole)

    def _responses(self, **request):
        whole, headers = self._call(self.sdk.responses, "get_final_response", request)
        calls = [item.name for item in whole.output if item.type == "function_call"]
        return Received(whole.output_text, calls, whole.id, whole.usage.output_tokens, headers, whole)

    def _anthropic(self, **request):
        whole, headers = self._call(self.sdk.messages, "get_final_message", request)
        text = "".join(block.text for block in whole.content if block.type == "text")
        calls = [block.name for block in whole.content if block.type == "tool_use"]
        return Received(text, calls, whole.id, whole.usage.output_tokens, headers, whole)
