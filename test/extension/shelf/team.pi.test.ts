import { join } from "node:path";
import { expect, test } from "vitest";
import {
	createTeam,
	createTestHome,
	ID_PATTERN,
	joinTeam,
	promptToolCall,
	readProjectFile,
	relayTypedToolCall,
	saveDocument,
	sendToReviewer,
	setTeamRemote,
	startTcpServer,
	writeProjectFile,
} from "../../shelf/support.ts";
import { runCliJson } from "../../support/cli.ts";
import { createTestEnvironment } from "../../support/environment.ts";
import { writeFixture } from "../../support/home.ts";
import { createBashCall } from "../../support/model.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";

const acceptDialog = () => ({ confirmed: true });

/** Makes `Date.now` and intervals of a minute or more run 1,000 times faster in processes that use `home`. */
function speedUpClock(home) {
	const preloadSource = `const [now, every, start] = [Date.now, setInterval, Date.now()];
		Date.now = () => start + (now() - start) * 1000;
		globalThis.setInterval = (work, ms, ...rest) => every(work, ms >= 60000 ? ms / 1000 : ms, ...rest);`;
	home.env.NODE_OPTIONS = `--require ${writeFixture(join(home.root, "clock.cjs"), preloadSource)}`;
}

async function setupTwoUsers(script = relayTypedToolCall) {
	const [senderEnvironment, recipientEnvironment] = [
		await createTestEnvironment({ script }),
		await createTestEnvironment({ script }),
	];
	return {
		senderEnvironment,
		recipientEnvironment,
		...createTeam(senderEnvironment.home, recipientEnvironment.home),
	};
}

test("/sh-reply and the handoff tool reply to, decline and close handoffs, and news is reported once", async () => {
	const { senderEnvironment, recipientEnvironment, sender, remote } = await setupTwoUsers();
	const [id, otherId] = [await sendToReviewer(sender), await sendToReviewer(sender)];
	const recipientPi = recipientEnvironment.launchPi({ answer: () => ({ confirmed: false }) });
	expect(
		await recipientPi.runCommand(`/sh-reply ${id.slice(9, 15)} added a "question":\nwhich caller?`, /Replied/),
	).toContain(id);
	expect(await promptToolCall(recipientPi, { action: "decline", id: otherId, note: "On leave." })).toContain(
		"Nothing was sent",
	);
	expect((await runCliJson(sender, ["show", otherId])).status).toBe("waiting");
	recipientPi.answer = acceptDialog;
	expect(await promptToolCall(recipientPi, { action: "decline", id: otherId, note: "On leave." })).toContain(
		"returned to Test User",
	);

	const localId = await saveDocument(sender);
	const senderPi = senderEnvironment.launchPi({ answer: acceptDialog });
	await senderPi.waitForNotice(/News/);
	await senderPi.promptAndWait("Hello.");
	expect(senderPi.getNotices()).toEqual([
		expect.stringMatching(`^News: .*declined it: "On leave.*which caller.* A handoff waits.*${localId}$`),
	]);
	expect(await promptToolCall(senderPi, { action: "show", id })).toMatch(
		/grants no permission.*> added a "question":\n +> which caller/s,
	);
	await promptToolCall(senderPi, { action: "reply", id, note: "The third." });
	expect(senderPi.getDialogs().at(-1).message).toContain("Reply: The third.");
	expect(await promptToolCall(senderPi, { action: "send", id: otherId, to: "other@example.com" })).toContain(
		"Sent handoff",
	);
	expect(await senderEnvironment.launchPi().waitForNotice(/waits/)).not.toContain("News");

	await recipientPi.promptAndWait(`/takeover ${id}`);
	expect(recipientEnvironment.model.requests.at(-1).latestText).toMatch(
		/<shelved-handoff>.*which caller.*The third\.\n.*<\/shelved-handoff>/s,
	);
	await recipientPi.runCommand("/sh-reply --done Merged.", /is done/);
	expect(remote.git(["log", "-1", "--format=%s", `refs/handoffs/${id}`])).toContain("done by Reviewer");
	expect(await recipientPi.runCommand(`/sh-reply ${id}`, /Status/)).toMatch(/Status: done.*> Merged\./s);
	expect([...senderPi.getErrors(), ...recipientPi.getErrors()]).toEqual([]);
});

test("a long session polls for news, even if the team remote was configured after it started", async () => {
	const { senderEnvironment, sender, recipient, remote } = await setupTwoUsers();
	setTeamRemote(sender, undefined);
	speedUpClock(sender);
	const pi = senderEnvironment.launchPi({ answer: acceptDialog });
	await pi.promptAndWait("Add retries.");
	setTeamRemote(sender, remote.path);
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --to @reviewer", /^Sent/));
	await runCliJson(recipient, ["reply", id, "First.", "--yes"]);
	await pi.waitForNotice(/First/);
	await runCliJson(recipient, ["take", id, "--yes"]);
	expect(await pi.waitForNotice(/took it/)).not.toContain("First");
});

test("a handoff sent after a takeover and a session switch keeps its parent's thread and closes the parent", async () => {
	const { recipientEnvironment, sender, remote } = await setupTwoUsers();
	const thirdHome = joinTeam(createTestHome(), sender, remote.path, "Maintainer");
	const id = await sendToReviewer(sender);
	await runCliJson(sender, ["reply", id, "Mind the timeout.", "--yes"]);
	const pi = recipientEnvironment.launchPi({ answer: acceptDialog });
	await pi.promptAndWait(`/takeover ${id}`);
	await pi.handOff("/sh --now");
	await pi.waitForIdle();
	const [nextId] = ID_PATTERN.exec(await pi.runCommand("/sh --now --to maintainer@example.com", /^Sent/));
	expect(await runCliJson(thirdHome, ["take", nextId, "--yes"])).toMatchObject({
		parent: id,
		document: expect.stringMatching(`It continues handoff ${id}[^]*Mind the timeout`),
	});
	await runCliJson(thirdHome, ["done", nextId, "--yes"]);
	expect((await runCliJson(sender, ["show", id])).status).toBe("done");
});

test("editing a claimed path warns the agent and the user once, also after a session switch and offline", async () => {
	const script = ({ latestText }) => {
		const [, operation, path] = /(Write|Append|Read) (\S+)$/.exec(latestText) ?? [];
		if (operation === "Write") return { tool: { name: "write", input: { path, content: "mine\n" } } };
		return operation && createBashCall(operation === "Read" ? `cat ${path}` : `echo more >> ${path}`);
	};
	const { sender, remote, recipientEnvironment } = await setupTwoUsers(script);
	const environment = await createTestEnvironment({ script });
	const thirdHome = joinTeam(environment.home, sender, remote.path, "Maintainer");
	for (const file of ["upload.js", "retry.js"]) writeProjectFile(sender, file, "theirs\n");
	const id = await sendToReviewer(sender);
	/** Launches Pi and waits for its startup notice, which shows that the remote has responded. */
	const startSyncedPi = async ({ home, launchPi }) => {
		await saveDocument(home);
		const pi = launchPi();
		await pi.waitForNotice(/wait/);
		return pi;
	};
	const promptAndGetWarnings = async (pi, prompt) => {
		const [startIndex, noticeCount] = [pi.events.length, pi.getNotices().length];
		await pi.promptAndWait(prompt);
		const { result } = await pi.waitForEvent(({ type }) => type === "tool_execution_end", startIndex);
		return [JSON.stringify(result), pi.getNotices().slice(noticeCount).join()].map(
			(text) => /\S+ is held by \S+,/.exec(text)?.[0],
		);
	};
	const createExpectedWarnings = (file) => Array(2).fill(`${file} is held by reviewer@example.com,`);
	const noWarnings = [undefined, undefined];

	const pi = await startSyncedPi(environment);
	expect(await promptAndGetWarnings(pi, "Write ./upload.js")).toEqual(createExpectedWarnings("upload.js"));
	expect(readProjectFile(thirdHome, "upload.js")).toBe("mine\n");
	for (const prompt of ["Write upload.js", "Write other.js", "Read retry.js"])
		expect(await promptAndGetWarnings(pi, prompt)).toEqual(noWarnings);
	expect(await promptAndGetWarnings(pi, "Append retry.js")).toEqual(createExpectedWarnings("retry.js"));
	expect(await promptAndGetWarnings(await startSyncedPi(recipientEnvironment), "Write upload.js")).toEqual(noWarnings);

	remote.git(["config", "core.repositoryFormatVersion", "99"]);
	await pi.handOff("/sh --now");
	await pi.waitForIdle();
	// If the edit precedes the failure of the remote request, the warning is shown afterwards.
	const startIndex = pi.events.length;
	await pi.promptAndWait("Write upload.js");
	await pi.waitForNotice(/upload.js is held/, startIndex);
	writeFixture(join(remote.path, "config"), "[core]\nbare = true\n");

	await runCliJson(recipientEnvironment.home, ["decline", id, "--yes"]);
	expect(await promptAndGetWarnings(await startSyncedPi(environment), "Write upload.js")).toEqual(noWarnings);
});

test.skipIf(!hasTmux)(
	"the terminal send dialog preselects No and allows editing, and Esc interrupts a remote request",
	async () => {
		const { senderEnvironment, sender, remote } = await setupTwoUsers();
		const terminal = await openTerminal(senderEnvironment.home);
		terminal.submitInput("Add retries.");
		await expect.poll(() => senderEnvironment.model.requests.length, { timeout: 30_000 }).toBe(1);
		terminal.submitInput("/sh --now --to @reviewer");
		await terminal.waitForScreen(/To: reviewer@example.com.*→ No\s+Read or edit the dossier first\s+Yes/s);
		terminal.press("Down", "Enter");
		await terminal.waitForScreen(/Review the dossier/);
		terminal.submitInput("Written by hand.\n\n");
		await terminal.waitForScreen(/→ No/);
		terminal.press("Down", "Down", "Enter");
		await terminal.waitForScreen(/Sent handoff/);
		expect(remote.git(["show", `${remote.listRefs()}:dossier.md`])).toContain("Written by hand.");

		const id = await saveDocument(sender);
		terminal.submitInput("/takeover");
		await terminal.waitForScreen(new RegExp(`→ Add retries to the uploader. +\\(.*${id.slice(9)}\\)`));
		terminal.press("Escape");
		await terminal.waitForScreen(/Nothing was taken/);

		setTeamRemote(sender, `git://127.0.0.1:${await startTcpServer(() => {})}/team.git`);
		terminal.submitInput("/takeover");
		await terminal.waitForScreen(/Esc interrupts/);
		terminal.press("Escape");
		await terminal.waitForScreen(/was interrupted/);
	},
);

test.skipIf(!hasTmux)("news accumulates in the terminal and is cleared by the next prompt", async () => {
	const { sender, recipient } = await setupTwoUsers();
	const id = await sendToReviewer(sender);
	speedUpClock(sender);
	await saveDocument(sender);
	const terminal = await openTerminal(sender);
	await terminal.waitForScreen(/A handoff waits/);
	for (const text of ["First.", "Second."]) {
		await runCliJson(recipient, ["reply", id, text, "--yes"]);
		await terminal.waitForScreen(new RegExp(text));
	}
	expect(terminal.captureScreen()).toMatch(/A handoff waits.*First.*Second/s);
	terminal.submitInput("Go on.");
	await terminal.waitForScreen(/^(?!.*News).*Go on/s);
});
