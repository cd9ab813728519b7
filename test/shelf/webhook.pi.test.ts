import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { saveAndSendTo, startTestDashboard } from "../dashboard/support.ts";
import { runCli, runCliJson, runCliProcess } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import {
	connectMcpClient,
	createTeam,
	FAKE_TOKEN,
	saveDocument,
	setWebhookUrl,
	startWebhookReceiver,
} from "./support.ts";

const POLL_OPTIONS = { timeout: 60_000 };

test("the webhook posts this user's events from every interface, signed and without the dossier", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const { sender, recipient } = createTeam(home);
	const { url, posts, waitForPosts } = await startWebhookReceiver();
	const pi = launchPi({ answer: () => ({ confirmed: true }) });
	await pi.runCommand("/sh-config project.webhookUrl ftp://example.com", /expected a URL/);
	expect((await runCli(sender, ["webhook"])).stderr).toMatch(/no webhookUrl/);
	await pi.runCommand(`/sh-config project.webhookUrl ${url}`, /webhookUrl: http/);
	const { secret, path } = await runCliJson(sender, ["webhook"]);
	expect(statSync(path).mode & 0o777).toBe(0o600);

	await runCliJson(sender, ["take", await saveDocument(sender)]);
	const id = await saveAndSendTo(sender, "@reviewer", "Add retries", "--note", `Use ${FAKE_TOKEN}`);
	await runCliJson(recipient, ["reply", id, "Which caller?", "--yes"]);
	await (await connectMcpClient(sender)).call("reply", { id, text: "The third.", confirmed: true });
	await pi.runCommand(`/sh-reply ${id} And the avatar.`, /Replied/);
	await waitForPosts(3);
	await (await startTestDashboard(sender)).callApi(`handoffs/${id}/done`, {});
	await waitForPosts(4);

	const events = posts.map(({ body, headers }) => new Webhook(secret).verify(body, headers));
	expect(events.toSorted((a, b) => a.sequence - b.sequence)).toMatchObject([
		{ type: "handoff.sent", sequence: 2, event: { via: "cli" }, handoff: { id, note: "Use [masked]" } },
		{ type: "handoff.replied", sequence: 4, event: { via: "mcp", text: "The third." } },
		{ type: "handoff.replied", sequence: 5, event: { via: "pi" }, handoff: { holder: "reviewer@example.com" } },
		{ type: "handoff.done", sequence: 6, event: { via: "dashboard" }, handoff: { status: "done" } },
	]);
	for (const { body } of posts) expect(body).not.toMatch(/fixed delay|uploader/);
});

test("a command does not wait for the webhook, and a failed post is retried and then logged", async () => {
	const { sender, remote } = createTeam();
	const { url, posts, waitForPosts } = await startWebhookReceiver(() => {});
	setWebhookUrl(sender, remote, url.replace("//", "//team:password@"));
	const id = await saveDocument(sender);
	expect(await runCliProcess(sender, ["send", id, "@reviewer", "--yes"])).toMatchObject({ status: 0 });
	await waitForPosts(1);
	expect(posts[0].response.destroyed).toBe(false);
	expect(posts[0].headers.authorization).toBe(`Basic ${btoa("team:password")}`);
	posts[0].response.writeHead(503).end();
	await waitForPosts(2);
	expect(posts.map(({ headers }) => headers["webhook-id"])).toEqual([`${id}-2`, `${id}-2`]);
	posts[1].response.writeHead(307, { location: url }).end();
	const logPath = join(sender.dataDirectory, "webhooks/failures.log");
	const readFailureLog = () => (existsSync(logPath) ? readFileSync(logPath, "utf8") : "");
	await expect
		.poll(readFailureLog, POLL_OPTIONS)
		.toMatch(new RegExp(`${id}-2 was not delivered: 127.0.0.1:\\d+ responded with status 307`));
	expect(readFailureLog()).not.toContain("password");

	const { path, secret } = await runCliJson(sender, ["webhook"]);
	writeFixture(path, `\uFEFF${secret}\r\n\r\n`);
	expect((await runCli(sender, ["webhook"])).stdout).toBe(`${secret}\n`);
	writeFixture(path, "too short");
	await runCliJson(sender, ["reply", id, "It still arrives.", "--yes"]);
	expect(readFailureLog()).toMatch(/must hold "whsec_"/);
	expect(posts).toHaveLength(2);

	setWebhookUrl(sender, remote, "https://receiver.example/hook");
	expect((await runCliJson(sender, ["webhook"])).secret).not.toBe(secret);
});
