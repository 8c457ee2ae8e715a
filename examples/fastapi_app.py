"""The guard around your own chat route, with no proxy.

    pip install fastapi openai
    export OPENAI_API_KEY=...
    uvicorn examples.fastapi_app:app

POST /chat takes {"messages": [...]} and answers as Chat Completions does.
"""

from fastapi import FastAPI
from openai import AsyncOpenAI
from pydantic import BaseModel

from guard import GuardMiddleware

POLICY = "You answer for a headphone shop. Refunds are possible within 30 days of purchase."

shop = FastAPI()
openai = AsyncOpenAI()


class Chat(BaseModel):
    messages: list[dict]


@shop.post("/chat")
async def chat(body: Chat) -> dict:
    messages = [{"role": "system", "content": POLICY}, *body.messages]
    completion = await openai.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return completion.to_dict()


# A route at one of the APIs' own paths, such as /v1/chat/completions, needs no `routes`.
app = GuardMiddleware(shop, action="block", routes={"/chat": "chat"})

# Optional: /guard/metrics, and with GUARD_ADMIN_TOKEN set, /guard/review and the rest.
shop.mount("/guard", app.admin)
