import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCliError, runCli, runCliJson } from "../../support/cli.ts";
import {
	commitAll,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	saveDocument,
	sendToReviewer,
	writeProjectFile,
} from "../support.ts";

test("news quotes a text beside the event that has it", async () => {
	const { sender, recipient } = createTeam();
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["reply", id, "Looks easy.", "--yes"]);
	await runCliJson(recipient, ["decline", id, "--yes"]);
	expect((await runCli(sender, ["news"])).stdout).toContain('Reviewer replied: "Looks easy.", Reviewer declined it\n');
});

test("a file that git status lists but that equals HEAD is not reported as withheld", async () => {
	const { sender, recipient } = createTeam();
	sender.git("rm", "--cached", "retry.js");
	writeProjectFile(sender, "draft.js", "staged\n");
	sender.git("add", "draft.js");
	rmSync(join(sender.project, "draft.js"));
	writeProjectFile(sender, "upload.js", "changed\n");
	const handoff = await runCliJson(recipient, ["show", await sendToReviewer(sender)]);
	expect([handoff.files, handoff.withheld]).toEqual([["upload.js"], undefined]);
});

test("a sender who takes a declined handoff back is told that its changes are present", async () => {
	const { sender, recipient } = createTeam();
	writeProjectFile(sender, "upload.js", "changed\n");
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["decline", id, "--yes"]);
	const { stderr } = await runCli(sender, ["take", id, "--yes"]);
	expect(stderr).toContain("is already in your working tree: upload.js");
	expect(stderr).not.toMatch(/overlaps/i);
});

test("passing on names the received files that the new code omits", async () => {
	const { sender, recipient } = createTeam();
	for (const file of ["upload.js", "new.js"]) writeProjectFile(sender, file, "changed\n");
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["take", id, "--yes"]);
	recipient.git("stash", "--include-untracked");
	writeProjectFile(recipient, "upload.js", "unrelated\n");
	const summary = await getCliError(recipient, ["send", id, "other@example.com"]);
	expect(summary).toContain("Received, but no longer included: new.js\n");
});

test("passing on after an amend says how to send the checkout's code", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	commitAll(sender, { "upload.js": "changed\n" });
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["take", id, "--yes"]);
	commitAll(recipient, { "upload.js": "amended\n" }, "--amend");
	const { stdout } = await runCli(recipient, ["send", id, "other@example.com", "--yes"]);
	expect(stdout).toMatch(/Code: unchanged, .*not found in this checkout.\n.*save a new handoff/);
});

test("the prompt for commits says that a check can prevent the switch", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	symlinkSync("upload.js", join(sender.project, "link.js"));
	commitAll(sender, {});
	const { stderr } = await runCli(recipient, ["take", await sendToReviewer(sender), "--yes"]);
	expect(stderr).toMatch(/switches to that branch\n.*stays as it is if .*It was not checked out/s);
});

test("the prompt to close or decline names a teammate's claim and the related handoffs", async () => {
	const { sender, recipient } = createTeam();
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["take", id, "--yes"]);
	expect(await getCliError(sender, ["done", id])).toContain("Status: claimed by Reviewer");
	const nextId = await saveDocument(recipient, createDocument(), "--parent", id);
	await runCliJson(recipient, ["send", nextId, "other@example.com", "--yes"]);
	expect(await getCliError(recipient, ["decline", id])).toContain(`Continued in: handoff ${nextId}`);
	expect(await getCliError(recipient, ["done", nextId])).toContain(`Also closes: handoff ${id}`);
});
