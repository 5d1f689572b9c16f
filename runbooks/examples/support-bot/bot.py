"""A support bot with a guard on what users type, a tool, retrieval and tracing. See ../../applications.md."""

import os

import httpx
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langfuse import Langfuse
from langfuse.langchain import CallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

EMAIL = r"[\w.%+'-]{1,64}(?:@|%40)[\w-]+(?:\.[\w-]+)+"


def lookup_customer(customer_id: str) -> str:
    """Fetch a customer's record from the CRM."""
    return httpx.get(f"{os.environ['CRM_URL']}/customers", params={"id": customer_id}).text


agent = create_agent(
    ChatOpenAI(model="gpt-4.1-mini"),
    tools=[lookup_customer],
    middleware=[PIIMiddleware("email", detector=EMAIL, apply_to_output=True)],
    checkpointer=InMemorySaver(),
)
tickets = InMemoryVectorStore(OpenAIEmbeddings(check_embedding_ctx_length=False))
langfuse = Langfuse()
app = FastAPI(on_shutdown=[langfuse.flush])


class Question(BaseModel):
    session: str
    message: str


class Ticket(BaseModel):
    body: str


@app.post("/tickets")
def add_ticket(ticket: Ticket) -> dict:
    return {"id": tickets.add_texts([ticket.body])[0]}


@app.post("/chat")
def chat(question: Question) -> dict:
    similar = tickets.similarity_search(question.message, k=1)
    context = "Similar tickets: " + " ".join(ticket.page_content for ticket in similar)
    messages = [{"role": "system", "content": context}, {"role": "user", "content": question.message}]
    config = {"configurable": {"thread_id": question.session}, "callbacks": [CallbackHandler()]}
    return {"answer": agent.invoke({"messages": messages}, config)["messages"][-1].text}
