import { renameSync } from "node:fs";
import { expect, test } from "vitest";
import { createTeam, saveDocument, writeProjectFile } from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { startTestDashboard } from "./support.ts";

test("the REST API keeps a proposal after a failed push, sends it once, and checks eventCount", async () => {
	const { sender, recipient, remote } = createTeam();
	writeProjectFile(sender, "upload.js", "retried\n");
	const id = await saveDocument(sender);
	const { callApi } = await startTestDashboard(sender);
	const { proposal, review } = (await callApi(`handoffs/${id}/propose`, { to: "@reviewer" })).body;
	expect(review.files).toMatchObject([{ path: "upload.js", diff: expect.stringContaining("+retried") }]);
	const confirmProposal = async () => (await callApi(`proposals/${proposal}`, {})).status;
	renameSync(remote.path, `${remote.path}.away`);
	expect(await confirmProposal()).toBe(500);
	renameSync(`${remote.path}.away`, remote.path);
	expect((await Promise.all([confirmProposal(), confirmProposal()])).toSorted()).toEqual([200, 404]);

	await runCliJson(recipient, ["reply", id, "Do not close it yet.", "--yes"]);
	expect(await callApi(`handoffs/${id}/done`, { eventCount: 2 })).toEqual({
		status: 409,
		body: { error: expect.stringContaining("replied by Reviewer: Do not close it yet."), eventCount: 3 },
	});
	expect((await callApi(`handoffs/${id}/done`, { eventCount: 3 })).body.handoff.status).toBe("done");
});
