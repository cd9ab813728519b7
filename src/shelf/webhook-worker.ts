// The detached process that signs and delivers one webhook request, with retries. `webhook.ts` starts it.

import { createHmac } from "node:crypto";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pRetry, { type RetryContext } from "p-retry";
import { getErrorMessage } from "../utils/errors.ts";

const RESPONSE_TIMEOUT_MS = 15_000;
/** Three attempts, with delays of 1 s and 5 s between them. */
const RETRY_OPTIONS = { retries: 2, minTimeout: 1000, factor: 5 };
/** The longest `Retry-After` for which the worker stays alive. */
const MAX_RETRY_AFTER_MS = 10 * 60 * 1000;

export interface WebhookRequest {
	/** The `webhook-id` header. It is the same in every attempt, so that the receiver can detect duplicates. */
	readonly id: string;
	readonly url: string;
	readonly secret: string;
	readonly body: string;
	/** The file to which a delivery failure is appended. */
	readonly logPath: string;
}

/** Appends a line about a failed delivery to `logPath`. Never throws. */
export function logWebhookFailure({ id, logPath }: Pick<WebhookRequest, "id" | "logPath">, error: unknown): void {
	try {
		appendFileSync(logPath, `${new Date().toISOString()} ${id} was not delivered: ${getErrorMessage(error)}\n`, {
			mode: 0o600,
		});
	} catch {
		// Ignored: the log is the only channel for reporting errors.
	}
}

/** Creates the signature headers that standardwebhooks.com specifies, so that its libraries can verify the request. */
function createSignatureHeaders({ id, secret, body }: WebhookRequest): Record<string, string> {
	const timestamp = `${Math.floor(Date.now() / 1000)}`;
	const key = Buffer.from(secret.slice("whsec_".length), "base64");
	const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
	return { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": `v1,${signature}` };
}

/** Returns the environment with a scheme on each proxy URL. Git and curl accept `HOST:PORT`, but Node.js does not. */
function getProxyEnv(): NodeJS.ProcessEnv {
	const addScheme = ([name, value]: [string, string | undefined]) =>
		[name, /^https?_proxy$/i.test(name) && value && !value.includes("://") ? `http://${value}` : value] as const;
	return Object.fromEntries(Object.entries(process.env).map(addScheme));
}

/** Posts once and discards the response's body. Unlike `fetch`, it accepts URL credentials and follows no redirects. */
async function sendRequest(webhook: WebhookRequest): Promise<IncomingMessage> {
	const url = new URL(webhook.url);
	const headers = {
		"content-type": "application/json",
		"user-agent": "pi-blitz-handoff",
		...createSignatureHeaders(webhook),
	};
	const client = url.protocol === "https:" ? https : http;
	const agent = new client.Agent({ proxyEnv: getProxyEnv() });
	const options = { method: "POST", headers, agent, signal: AbortSignal.timeout(RESPONSE_TIMEOUT_MS) };
	const request = client.request(url, options).end(webhook.body);
	const [response] = (await once(request, "response")) as [IncomingMessage];
	return response.destroy();
}

/** Converts a `Retry-After` header, which is seconds or a date, to milliseconds. Returns 0 if it is missing or invalid. */
function parseRetryAfter(header = ""): number {
	return /^\d+$/.test(header) ? Number(header) * 1000 : Math.max(Date.parse(header) - Date.now(), 0) || 0;
}

/** One delivery attempt failed. The message names only the host, because the rest of the URL may contain a secret. */
class WebhookAttemptError extends Error {
	override readonly name = "WebhookAttemptError";
	/** The HTTP status. Undefined if there was no response. */
	readonly status: number | undefined;
	/** The minimum delay before a retry that the receiver requested. */
	readonly retryAfterMs: number;

	constructor(url: string, problem: string, options: ErrorOptions & { status?: number; retryAfterMs?: number }) {
		super(`${new URL(url).host} ${problem}.`, options);
		this.status = options.status;
		this.retryAfterMs = options.retryAfterMs ?? 0;
	}
}

/** Posts once. Rejects with a WebhookAttemptError unless the response has a 2xx status. */
async function attemptDelivery(webhook: WebhookRequest): Promise<void> {
	const response = await sendRequest(webhook).catch((error: NodeJS.ErrnoException) => {
		const reason = error.name === "AbortError" ? `timeout after ${RESPONSE_TIMEOUT_MS / 1000} s` : error.code;
		throw new WebhookAttemptError(webhook.url, `did not respond (${reason ?? error.message})`, { cause: error });
	});
	const status = response.statusCode ?? 0;
	if (status < 300) return;
	const retryAfterMs = parseRetryAfter(response.headers["retry-after"]);
	const delayClause = retryAfterMs > 0 ? ` and a Retry-After of ${Math.ceil(retryAfterMs / 1000)} s` : "";
	throw new WebhookAttemptError(webhook.url, `responded with status ${status}${delayClause}`, { status, retryAfterMs });
}

/**
 * Resolves to whether to retry: after no response, a 429 or a 5xx status. It first waits for the part of the receiver's
 * `Retry-After` that the regular `retryDelay` does not cover.
 */
async function prepareRetry({ error, retryDelay }: RetryContext): Promise<boolean> {
	if (!(error instanceof WebhookAttemptError) || error.retryAfterMs > MAX_RETRY_AFTER_MS) return false;
	const isRetryable = error.status === undefined || error.status === 429 || error.status >= 500;
	if (isRetryable) await sleep(Math.max(error.retryAfterMs - retryDelay, 0));
	return isRetryable;
}

/**
 * The worker's entry point: reads a WebhookRequest from stdin and delivers it. The script string in `webhook.ts` calls
 * it by name.
 * @public
 */
export async function deliverWebhookFromStdin(): Promise<void> {
	const webhook = (await json(process.stdin)) as WebhookRequest;
	try {
		await pRetry(() => attemptDelivery(webhook), { ...RETRY_OPTIONS, shouldRetry: prepareRetry });
	} catch (error) {
		logWebhookFailure(webhook, error);
	}
}
