import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startTestDashboard } from "../../dashboard/support.ts";
import { CLI_PATH, getCliError, runCli, runCliJson } from "../../support/cli.ts";
import {
	createTeam,
	readProjectFile,
	saveDocument,
	sendToReviewer,
	setWebhookUrl,
	startWebhookReceiver,
	writeProjectFile,
	writeShellScript,
} from "../support.ts";

const getStatus = async (home, id) => (await runCliJson(home, ["show", id])).status;
const listRemoteEvents = (remote, id) => JSON.parse(remote.git(["show", `refs/handoffs/${id}:handoff.json`])).events;
const disconnectRemote = ({ path }) => renameSync(path, `${path}.away`);
const reconnectRemote = ({ path }) => renameSync(`${path}.away`, path);

/** Makes the remote accept the next push, end the connection before its answer, and become unreachable. */
function dropNextResponse({ path }) {
	writeShellScript(
		join(path, "hooks/reference-transaction"),
		`[ "$1" = committed ] || exit 0\nrm "$0"\nmv "${path}" "${path}.away"\nkill -9 $PPID`,
	);
}

describe("a send without an answer", () => {
	test("is unconfirmed while it hangs and after a kill, and waits again once the remote lacks it", async () => {
		const { sender, remote } = createTeam();
		const id = await saveDocument(sender);
		const markerPath = join(sender.root, "hanging");
		const hook = writeShellScript(join(remote.path, "hooks/pre-receive"), `touch "${markerPath}"\nexec sleep 600`);
		const options = { cwd: sender.project, env: sender.env, stdio: "ignore", detached: true };
		const child = spawn(process.execPath, [CLI_PATH, "send", id, "@reviewer", "--yes"], options);
		const killProcessGroup = () => void (child.signalCode || process.kill(-child.pid, "SIGKILL"));
		onTestFinished(killProcessGroup);
		await expect.poll(() => existsSync(markerPath), { timeout: 60_000 }).toBe(true);
		expect(await getStatus(sender, id)).toBe("unconfirmed");
		expect(await getCliError(sender, ["take", id])).toContain("is not confirmed yet");

		killProcessGroup();
		await once(child, "exit");
		disconnectRemote(remote);
		expect((await runCli(sender, ["show", id])).stdout).toContain("Status: unconfirmed");
		reconnectRemote(remote);
		expect(await runCliJson(sender, ["list"])).toMatchObject([{ id, status: "waiting" }]);
		disconnectRemote(remote);
		expect(await runCliJson(sender, ["reply", id, "A local remark."])).toMatchObject({ status: "waiting" });
		reconnectRemote(remote);

		rmSync(hook);
		await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
		expect(listRemoteEvents(remote, id).map(({ type }) => type)).toEqual(["saved", "replied", "sent"]);
		expect(listRemoteEvents(remote, id).at(-1)).not.toHaveProperty("attempt");
	});

	test("that arrived is one handoff with one thread, and a retry makes no second copy", async () => {
		const { sender, recipient, remote } = createTeam();
		const id = await saveDocument(sender);
		dropNextResponse(remote);
		expect(await getCliError(sender, ["send", id, "@reviewer", "--yes"])).toContain("not confirmed");
		expect(await getStatus(sender, id)).toBe("unconfirmed");
		reconnectRemote(remote);
		await runCliJson(recipient, ["reply", id, "Which caller?", "--yes"]);
		expect(await getCliError(sender, ["send", id, "@reviewer", "--yes"])).toContain("already sent to reviewer@");
		expect((await runCli(sender, ["show", id])).stdout).toContain("Which caller?");
		expect(listRemoteEvents(remote, id).map(({ type }) => type)).toEqual(["saved", "sent", "replied"]);
		disconnectRemote(remote);
		expect(await getStatus(sender, id)).toBe("sent");
	});

	test("that arrives after the handoff has returned to the local shelf replaces the local copy", async () => {
		const { sender, remote } = createTeam();
		const id = await saveDocument(sender);
		dropNextResponse(remote);
		await getCliError(sender, ["send", id, "@reviewer", "--yes"]);
		reconnectRemote(remote);
		const commit = remote.git(["rev-parse", `refs/handoffs/${id}`]);
		remote.git(["update-ref", "-d", `refs/handoffs/${id}`]);
		expect(await runCliJson(sender, ["list"])).toMatchObject([{ id }]);
		remote.git(["update-ref", `refs/handoffs/${id}`, commit]);
		expect(await runCliJson(sender, ["list"])).toEqual([]);
		expect(await runCliJson(sender, ["show", id])).toMatchObject({ to: "reviewer@example.com" });
	});
});

describe("a push that is confirmed late", () => {
	async function sendWithoutResponse() {
		const team = createTeam();
		const { sender, remote } = team;
		const receiver = await startWebhookReceiver();
		setWebhookUrl(sender, remote, receiver.url);
		const id = await saveDocument(sender);
		dropNextResponse(remote);
		await getCliError(sender, ["send", id, "@reviewer", "--yes"]);
		reconnectRemote(remote);
		const listPosts = () =>
			receiver.posts.map(({ body }) => JSON.parse(body)).map(({ sequence, type }) => `${sequence} ${type}`);
		return { ...team, ...receiver, id, listPosts };
	}

	test.each(["list", "show"])("is recorded and posted to the webhook once, by %s", async (command) => {
		const { sender, recipient, remote, id, waitForPosts, listPosts } = await sendWithoutResponse();
		await runCliJson(recipient, ["reply", id, "Which caller?", "--yes"]);
		await runCliJson(sender, command === "show" ? [command, id] : [command]);
		disconnectRemote(remote);
		expect(await getStatus(sender, id)).toBe("sent");
		reconnectRemote(remote);
		await runCliJson(sender, ["reply", id, "The third.", "--yes"]);
		await waitForPosts(2);
		expect(listPosts().sort()).toEqual(["2 handoff.sent", "4 handoff.replied"]);
	});

	test("is posted if it arrives after the handoff has returned to the local shelf, and so is a retried reply", async () => {
		const { sender, remote, id, waitForPosts, listPosts } = await sendWithoutResponse();
		const commit = remote.git(["rev-parse", `refs/handoffs/${id}`]);
		remote.git(["update-ref", "-d", `refs/handoffs/${id}`]);
		expect(await getStatus(sender, id)).toBe("waiting");
		remote.git(["update-ref", `refs/handoffs/${id}`, commit]);
		await runCliJson(sender, ["list"]);
		dropNextResponse(remote);
		await getCliError(sender, ["reply", id, "Yes.", "--yes"]);
		reconnectRemote(remote);
		await runCliJson(sender, ["reply", id, "Yes.", "--yes"]);
		await waitForPosts(2);
		expect(listPosts().sort()).toEqual(["2 handoff.sent", "3 handoff.replied"]);
	});

	test("is resolved by the dashboard's poll", async () => {
		const { sender, remote, id } = await sendWithoutResponse();
		remote.git(["update-ref", "-d", `refs/handoffs/${id}`]);
		disconnectRemote(remote);
		const { origin, token } = await startTestDashboard(sender);
		const readPage = async () =>
			(await fetch(`${origin}/page/handoffs/${id}`, { headers: { authorization: `Bearer ${token}` } })).text();
		expect(await readPage()).toContain(">unconfirmed</span>");
		reconnectRemote(remote);
		await expect.poll(readPage, { timeout: 20_000 }).toContain("On your shelf");
	});
});

test("a reply is posted once if it is retried after a lost answer, and again if it is repeated later", async () => {
	const { sender, recipient, remote } = createTeam();
	const id = await sendToReviewer(sender);
	const replyArgs = ["reply", id, "Yes.", "--yes"];
	const listReplies = () => listRemoteEvents(remote, id).flatMap(({ text }) => text ?? []);
	dropNextResponse(remote);
	await getCliError(recipient, replyArgs);
	reconnectRemote(remote);
	await runCliJson(sender, ["reply", id, "Both callers?", "--yes"]);
	const { stdout } = await runCli(recipient, replyArgs);
	expect(listReplies()).toEqual(["Yes.", "Both callers?"]);
	expect(stdout).toContain("already has this reply");
	await runCliJson(recipient, replyArgs);
	expect(listReplies()).toEqual(["Yes.", "Both callers?", "Yes."]);
});

test("an unknown address is queried, and its sender can readdress the handoff until it is taken", async () => {
	const { sender, recipient, remote } = createTeam();
	writeProjectFile(sender, "upload.js", "begun\n");
	const id = await saveDocument(sender);
	expect(await getCliError(sender, ["send", id, "Reviewer@example.com"])).not.toContain("Unknown address");
	expect(await getCliError(sender, ["send", id, "reviewer@exmaple.com"])).toMatch(
		/Unknown address: reviewer@exmaple.com .* Did you mean reviewer@example.com\?/,
	);
	expect(remote.listRefs()).toBe("");
	const { stdout } = await runCli(sender, ["send", id, "reviewer@exmaple.com", "--yes"]);
	expect(stdout).toContain(`readdress it: pi-handoff send ${id} WHO`);

	expect(await getCliError(recipient, ["send", id, "other@example.com", "--yes"])).toContain("already sent");
	sender.git("checkout", ".");
	expect((await runCli(sender, ["send", id, "@reviewer", "--yes"])).stderr).toContain("Instead of: reviewer@exmaple");
	expect(await runCliJson(recipient, ["list"])).toMatchObject([{ id }]);
	await runCliJson(recipient, ["take", id, "--yes"]);
	expect(readProjectFile(recipient, "upload.js")).toBe("begun\n");
	expect(await getCliError(sender, ["send", id, "other@example.com", "--yes"])).toContain("already claimed");
});
