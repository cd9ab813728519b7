// Authenticated requests to the dashboard's server.

import { token } from "./view-state.ts";

/** The server is unreachable, or was restarted and has a different token. */
export class DisconnectedError extends Error {}

/** The server refused the request, or failed to perform it. */
export class ResponseError extends Error {
	readonly status: number;
	/** Set if the handoff has changed since the user saw it: its current number of events. */
	readonly eventCount: number | undefined;

	constructor(status: number, { error, eventCount }: { error: string; eventCount?: number }) {
		super(error);
		this.status = status;
		this.eventCount = eventCount;
	}
}

/** Sends a POST request if `body` is given, and otherwise a GET request. Rejects with a message for the user. */
async function sendRequest(path: string, body?: object): Promise<Response> {
	const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
	const response = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) }).catch(
		(error) => {
			throw new DisconnectedError(
				"The dashboard has stopped. Run pi-handoff serve, and open the address that it prints.",
				{ cause: error },
			);
		},
	);
	if (response.ok) return response;
	const failure = await response.json();
	throw response.status === 401 ? new DisconnectedError(failure.error) : new ResponseError(response.status, failure);
}

/** Posts `body` to `/api/PATH`. Until the response arrives, the browser asks before it leaves the page. */
export async function postJson<Result = { report: string }>(path: string, body: object): Promise<Result> {
	const request = new AbortController();
	addEventListener("beforeunload", (event) => event.preventDefault(), { signal: request.signal });
	return (await sendRequest(`/api/${path}`, body).finally(() => request.abort())).json();
}

/** Fetches the markup that the server renders at `/page/PATH`. */
export async function fetchFragment(path: string): Promise<DocumentFragment> {
	const template = document.createElement("template");
	template.innerHTML = await (await sendRequest(`/page/${path}`)).text();
	return template.content;
}
