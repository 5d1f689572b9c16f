from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_openai import ChatOpenAI


def guarded(request, base_url):
    model = ChatOpenAI(model=request["model"], base_url=base_url, api_key="unused")
    guard = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    return create_agent(model, middleware=[guard]).invoke(request)["messages"][-1].text
