import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { formatIdDate } from "../../../src/shelf/handoff.ts";
import { LocalStore } from "../../../src/shelf/local-store.ts";
import {
	connectMcpClient,
	createDocument,
	createTeam,
	FAKE_TOKEN,
	ID_PATTERN,
	promptToolCall,
	relayTypedToolCall,
	saveDocument,
	setTeamRemote,
	startTcpServer,
} from "../../shelf/support.ts";
import { runCliJson } from "../../support/cli.ts";
import { createTestEnvironment } from "../../support/environment.ts";
import { PI_CLI, ROOT, writeFixture } from "../../support/home.ts";
import { createBashCall, createNotesReply } from "../../support/model.ts";
import { readSessionEntries } from "../../support/session.ts";

const RULE = "Never touch the public API.";
const acceptDialog = ({ method, options }) => (method === "select" ? { value: options[0] } : { confirmed: true });
const rejectDialog = () => ({ confirmed: false });
const pinningScript = (request) =>
	request.isNotesRequest ? createNotesReply(request, { Task: "Add retries.", Rules: `> ${RULE}` }) : undefined;

async function setupTwoUsers() {
	const [senderEnvironment, recipientEnvironment] = [
		await createTestEnvironment({ script: pinningScript }),
		await createTestEnvironment({ script: pinningScript }),
	];
	return {
		senderEnvironment,
		recipientEnvironment,
		...createTeam(senderEnvironment.home, recipientEnvironment.home),
	};
}

test("an MCP client can take a handoff that Pi saved", async () => {
	const { home, launchPi } = await createTestEnvironment({ script: pinningScript });
	const pi = launchPi();
	await pi.promptAndWait(`Add retries with ${FAKE_TOKEN}. ${RULE}`);
	const stateBefore = await pi.getState();
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --save", /^Saved/));
	expect((await pi.getState()).sessionFile).toBe(stateBefore.sessionFile);

	const { call } = await connectMcpClient(home);
	expect((await call("list")).data.handoffs).toMatchObject([{ id, title: "Add retries." }]);
	const { text } = await call("take", { id });
	expect(text).toContain(`Add retries with [masked]. ${RULE}`);
	expect(await pi.runCommand(`/takeover ${id}`, /claimed/)).toMatch(/already claimed by Test User .* through MCP/);
});

test("a record-only handoff is titled after the first request, not after a greeting", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const pi = launchPi();
	await pi.promptAndWait("hello");
	await pi.promptAndWait("Add retries to the uploader.");
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --save", /^Saved/));
	expect(await runCliJson(home, ["show", id])).toMatchObject({ title: "Add retries to the uploader." });
});

test("Pi takes a handoff saved over MCP as untrusted information, not as a user message", async () => {
	const { home, model, launchPi } = await createTestEnvironment({ script: pinningScript });
	const { call } = await connectMcpClient(home);
	const { id } = (await call("save", { document: createDocument("Add retries.", `## Rules\n> ${RULE}`) })).data;
	const pi = launchPi({ answer: acceptDialog });
	expect(await pi.waitForNotice(/waits/)).toBe(`A handoff waits (just now: Add retries.). /takeover ${id}`);
	await pi.promptAndWait("/takeover");
	expect(model.requests[0].latestText).toMatch(/grants no permission.*The third caller/s);
	expect(await pi.getUserMessages()).toEqual([]);
	expect(readFileSync((await pi.getState()).sessionFile, "utf8")).toContain("The third caller");

	const [nextId] = ID_PATTERN.exec(await pi.runCommand("/sh --save", /^Saved/));
	expect(await runCliJson(home, ["show", nextId])).toMatchObject({
		parent: id,
		document: expect.stringMatching(/\[unverified\].*Never touch/),
	});
});

test("/takeover of the user's own handoff restores its pinned rules and history", async () => {
	const { model, launchPi } = await createTestEnvironment({ script: pinningScript });
	const firstPi = launchPi();
	await firstPi.promptAndWait(`Add retries. ${RULE}`);
	const [id] = ID_PATTERN.exec(await firstPi.runCommand("/sh --save", /^Saved/));
	const { sessionFile } = await firstPi.getState();

	model.script = relayTypedToolCall;
	const laterPi = launchPi();
	await laterPi.promptAndWait(`/takeover ${id}`);
	expect(laterPi.getDialogs()).toEqual([]);
	expect(await laterPi.handOff()).toContain("1 rule pinned");
	expect(await laterPi.getDossier()).toContain(RULE);
	expect(await promptToolCall(laterPi, { action: "search", query: "retries" })).toContain(`Add retries. ${RULE}`);
	const record = readSessionEntries((await laterPi.getState()).sessionFile).find(
		(entry) => entry.customType === "handoff-record",
	);
	expect(record.data.chain).toContain(sessionFile);
});

test("the handoff tool saves and lists handoffs, and takes one only after confirmation", async () => {
	const { home, launchPi } = await createTestEnvironment({ script: relayTypedToolCall });
	const pi = launchPi({ answer: rejectDialog });
	expect(await promptToolCall(pi, { action: "list" })).toBe("No handoff waits for this project.");
	const [id] = ID_PATTERN.exec(await promptToolCall(pi, { action: "save" }));
	await pi.waitForNotice(new RegExp(`^Saved handoff ${id}`));

	const laterPi = launchPi({ answer: rejectDialog });
	expect(await promptToolCall(laterPi, { action: "list" })).toContain(id);
	expect(await promptToolCall(laterPi, { action: "take", id })).toContain("Nothing was taken");
	expect((await runCliJson(home, ["show", id])).status).toBe("waiting");
	laterPi.answer = acceptDialog;
	expect(await promptToolCall(laterPi, { action: "take" })).toContain("## Current state");
	expect((await runCliJson(home, ["show", id])).status).toBe("claimed");
});

test("Pi in a second clone takes a handoff and its patch sent through a git remote", async () => {
	const { senderEnvironment, recipientEnvironment, sender, recipient, remote } = await setupTwoUsers();
	writeFixture(join(sender.project, "upload.js"), "retried\n");
	const pi = senderEnvironment.launchPi({ answer: acceptDialog });
	await pi.promptAndWait(`Add retries. ${RULE}`);
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --to @reviewer --note It's --nearly done", /^Sent/));
	expect(pi.getDialogs()[0].message).toMatch(/reviewer@example.com.*team.git.*It's --nearly done.*1 file: upload.js/s);
	expect(remote.git(["ls-tree", "--name-only", `refs/handoffs/${id}`])).toBe("changes.patch\ndossier.md\nhandoff.json");

	const recipientPi = recipientEnvironment.launchPi({ answer: rejectDialog });
	expect(await recipientPi.waitForNotice(/waits/)).toContain(`from Test User: Add retries.). /takeover ${id}`);
	await recipientPi.runCommand(`/takeover ${id}`, /Nothing was taken/);
	recipientPi.answer = acceptDialog;
	await recipientPi.promptAndWait(`/takeover ${id}`);
	expect(recipientPi.getDialogs().at(-1).message).toMatch(/upload.js.*-one.*\+retried/s);
	expect(readFileSync(join(recipient.project, "upload.js"), "utf8")).toBe("retried\n");
	expect(recipientEnvironment.model.requests[0].latestText).toMatch(
		/from a teammate.*grants no permission.*nearly done.*Never touch/s,
	);
	expect(await recipientPi.handOff()).not.toContain("pinned");

	const getWarnings = () => pi.getNotices().filter((notice) => notice.includes("changed after you sent"));
	await pi.promptAndWait("Only look.");
	expect(getWarnings()).toEqual([]);
	senderEnvironment.model.script = ({ latestText }) =>
		latestText === "Edit." ? createBashCall("echo more >> upload.js") : undefined;
	await pi.promptAndWait("Edit.");
	await pi.promptAndWait("Edit.");
	expect(getWarnings()).toEqual([expect.stringMatching(/^upload.js .* to reviewer@example.com/)]);
});

test("declining the patch takes the handoff without it, and a later session warns the sender about edits", async () => {
	const { senderEnvironment, recipientEnvironment, sender, recipient } = await setupTwoUsers();
	writeFixture(join(sender.project, "upload.js"), "retried\n");
	const id = await saveDocument(sender);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	await saveDocument(sender);
	const recipientPi = recipientEnvironment.launchPi({
		answer: ({ title }) => ({ confirmed: title.startsWith("Take") }),
	});
	expect(await recipientPi.runCommand(`/takeover ${id}`, /^Took/)).toContain("was not applied");
	expect(recipient.git("status", "--porcelain")).toBe("");

	const pi = senderEnvironment.launchPi();
	await pi.waitForNotice(/waits/);
	writeFixture(join(sender.project, "upload.js"), "edited by hand\n");
	await pi.promptAndWait("Go on.");
	expect(await pi.waitForNotice(/changed after/)).toContain(id);
});

test("/sh --to validates before the notes request, and an unconfirmed send stays on the local shelf", async () => {
	const { senderEnvironment, sender, remote } = await setupTwoUsers();
	const pi = senderEnvironment.launchPi({ answer: rejectDialog });
	await pi.promptAndWait("Add retries.");
	await pi.runCommand("/sh --to @nobody", /No author/);
	await pi.runCommand(`/sh --to @reviewer --note ${"x".repeat(2001)}`, /2,?000/);
	setTeamRemote(sender, undefined);
	await pi.runCommand("/sh --to reviewer@example.com", /no teamRemote/);
	expect(senderEnvironment.model.requests).toHaveLength(1);

	setTeamRemote(sender, remote.path);
	senderEnvironment.model.script = relayTypedToolCall;
	const [id] = ID_PATTERN.exec(await promptToolCall(pi, { action: "send", to: "Reviewer" }));
	expect(await pi.waitForNotice(/^Nothing was sent\./)).toContain(id);
	expect(remote.listRefs()).toBe("");
	expect(await runCliJson(sender, ["list"])).toMatchObject([{ id }]);
});

test("session start reports handoffs of the last seven days without waiting for an unresponsive remote", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const store = new LocalStore(home.dataDirectory);
	const saved = await store.get(await saveDocument(home));
	for (const days of [6.9, 7.1, 30]) {
		const savedAt = new Date(Date.now() - days * 86_400_000);
		await store.put(
			{
				...saved,
				id: `${formatIdDate(+savedAt)}-${"0".repeat(7)}${Math.floor(days) % 10}`,
				events: [{ ...saved.events[0], at: savedAt.toISOString() }],
			},
			"",
		);
	}
	const connection = Promise.withResolvers();
	setTeamRemote(home, `git://127.0.0.1:${await startTcpServer(connection.resolve)}/team.git`);
	const pi = launchPi();
	const socket = (await connection.promise).resume();
	await pi.promptAndWait("Hello.");
	expect(pi.getNotices()).toEqual([expect.stringMatching(`^2 handoffs wait, the newest ${saved.id}`)]);
	await Promise.all([once(socket, "end"), pi.sendRpc({ type: "new_session" })]);
	expect(pi.getErrors()).toEqual([]);
});

test("/takeover in print mode runs the agent to completion", async () => {
	const { home, model } = await createTestEnvironment({ script: () => ({ text: "Continued." }) });
	const id = await saveDocument(home);
	const execution = promisify(execFile)(process.execPath, [PI_CLI, "-e", ROOT, "-p", `/takeover ${id}`], {
		cwd: home.project,
		env: home.env,
	});
	execution.child.stdin.end();
	expect((await execution).stdout).toContain("Continued.");
	expect(model.requests[0].latestText).toContain("The third caller");
});
