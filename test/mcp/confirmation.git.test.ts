import { expect, test } from "vitest";
import {
	connectMcpClient,
	createTeam,
	readRemoteObjects,
	saveDocument,
	sendToReviewer,
	writeProjectFile,
} from "../shelf/support.ts";

test("send transmits exactly what it previewed, and nothing without a preview", async () => {
	const { sender, remote } = createTeam();
	const { call } = await connectMcpClient(sender);
	writeProjectFile(sender, "seen.js", "previewed\n");
	const args = { id: await saveDocument(sender), to: "@reviewer", confirmed: true };
	expect((await call("send", args)).text).toMatch(/^Nothing was sent.*seen\.js/s);
	expect(remote.listRefs()).toBe("");
	writeProjectFile(sender, "late.js", "never shown\n");
	expect((await call("send", args)).text).toMatch(/^Sent/);
	expect(readRemoteObjects(remote)).toContain("previewed");
	expect(readRemoteObjects(remote)).not.toMatch(/late\.js|never shown/);
});

test("a reply that is added after the preview stops the send", async () => {
	const { sender, remote } = createTeam();
	const { call } = await connectMcpClient(sender);
	const id = await saveDocument(sender);
	await call("send", { id, to: "@reviewer" });
	await call("reply", { id, text: "A remark that the user has not seen." });
	expect((await call("send", { id, to: "@reviewer", confirmed: true })).text).toContain("changed since its preview");
	expect(remote.listRefs()).toBe("");
});

test.each(["legacy", "auto"])(
	"a client with elicitation asks the user, whatever the model claims, in the protocol mode %s",
	async (mode) => {
		const { sender, recipient, remote } = createTeam();
		const [actions, messages] = [["decline", "accept", "cancel", "accept"], []];
		const options = {
			versionNegotiation: { mode },
			onElicit({ params }) {
				messages.push(params.message);
				writeProjectFile(sender, `late-${messages.length}.js`, "never shown\n");
				return { action: actions.shift(), content: {} };
			},
		};
		const { call } = await connectMcpClient(sender, options);
		const args = { id: await saveDocument(sender), to: "@reviewer", confirmed: true };
		expect((await call("send", args)).text).toContain("did not confirm");
		expect(remote.listRefs()).toBe("");
		expect((await call("send", args)).text).toMatch(/^Sent/);
		expect(messages[1]).toMatch(/^Send handoff.*late-1\.js/s);
		expect(readRemoteObjects(remote)).not.toContain("late-2.js");

		const recipientClient = await connectMcpClient(recipient, options);
		const takeArgs = { id: await sendToReviewer(sender), confirmed: true };
		expect((await recipientClient.call("take", takeArgs)).text).toMatch(/^Nothing was taken/);
		expect((await recipientClient.call("take", takeArgs)).data.status).toBe("claimed");
	},
);
