import { existsSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { runCliJson } from "../support/cli.ts";
import { createTeam, sendToReviewer, setWebhookUrl, startTcpServer, startWebhookReceiver } from "./support.ts";

function createSender(webhookUrl, env = {}) {
	const { sender, remote } = createTeam();
	setWebhookUrl(sender, remote, webhookUrl);
	Object.assign(sender.env, env);
	return sender;
}

function pollFailureLog(home) {
	const path = join(home.dataDirectory, "webhooks/failures.log");
	return expect.poll(() => (existsSync(path) ? readFileSync(path, "utf8") : ""), { timeout: 20_000 });
}

/** Starts a proxy that records each request's head and forwards the connection to the receiver at `receiverUrl`. */
async function startProxy(receiverUrl) {
	const requestHeads = [];
	const port = await startTcpServer((socket) => {
		socket.once("data", (chunk) => requestHeads.push(String(chunk)));
		const upstream = connect(new URL(receiverUrl).port, "127.0.0.1").on("error", () => {});
		socket.pipe(upstream).pipe(socket);
	});
	return { address: `127.0.0.1:${port}`, requestHeads };
}

test.each([
	[429, "seconds", () => "3"],
	[503, "a date", () => new Date(Date.now() + 4000).toUTCString()],
])("a %i response with Retry-After in %s delays the retry", async (status, _, getRetryAfter) => {
	const arrivalTimes = [];
	const { url, waitForPosts } = await startWebhookReceiver((response) => {
		const isFirst = arrivalTimes.push(Date.now()) === 1;
		response.writeHead(isFirst ? status : 200, { "retry-after": getRetryAfter() }).end();
	});
	await sendToReviewer(createSender(url));
	await waitForPosts(2);
	expect(arrivalTimes[1] - arrivalTimes[0]).toBeGreaterThan(2900);
});

test("a Retry-After above the limit ends the delivery, and is logged", async () => {
	const { url, posts } = await startWebhookReceiver((response) =>
		response.writeHead(429, { "retry-after": "86400" }).end(),
	);
	const sender = createSender(url);
	await sendToReviewer(sender);
	await pollFailureLog(sender).toMatch(/status 429 and a Retry-After of 86400 s/);
	expect(posts).toHaveLength(1);
});

test("a malformed Retry-After is ignored", async () => {
	const { url, posts, waitForPosts } = await startWebhookReceiver((response) =>
		response.writeHead(posts.length === 1 ? 429 : 200, { "retry-after": "soon" }).end(),
	);
	await sendToReviewer(createSender(url));
	await waitForPosts(2);
});

test.each([
	["HTTP_PROXY", "http://"],
	["http_proxy", "http://"],
	["HTTP_PROXY", ""],
])("a signed post goes through the proxy in %s with the prefix %j", async (variable, prefix) => {
	const { url, posts, waitForPosts } = await startWebhookReceiver();
	const proxy = await startProxy(url);
	const sender = createSender(url, { [variable]: prefix + proxy.address });
	await sendToReviewer(sender);
	await waitForPosts(1);
	expect(proxy.requestHeads).toEqual([expect.stringContaining(`POST ${url} HTTP/1.1`)]);
	const { secret } = await runCliJson(sender, ["webhook"]);
	expect(new Webhook(secret).verify(posts[0].body, posts[0].headers).type).toBe("handoff.sent");
});

test("a host in NO_PROXY is contacted directly", async () => {
	const { url, waitForPosts } = await startWebhookReceiver();
	const proxy = await startProxy(url);
	await sendToReviewer(createSender(url, { HTTP_PROXY: `http://${proxy.address}`, NO_PROXY: "127.0.0.1" }));
	await waitForPosts(1);
	expect(proxy.requestHeads).toEqual([]);
});

test("an HTTPS post asks the proxy in HTTPS_PROXY for a tunnel", async () => {
	const { url } = await startWebhookReceiver();
	const proxy = await startProxy(url);
	await sendToReviewer(createSender(url.replace("http:", "https:"), { HTTPS_PROXY: `http://${proxy.address}` }));
	await expect.poll(() => proxy.requestHeads[0], { timeout: 20_000 }).toContain(`CONNECT ${new URL(url).host} `);
});
