import { once } from "node:events";
import { join } from "node:path";
import { MessageChannel, Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { Redactor } from "../../src/redaction/redactor.ts";
import { TurnScanner } from "../../src/redaction/turn-scanner.ts";
import { ROOT } from "../support/home.ts";

const createResult = (id, text) => ({
	type: "result",
	id,
	timestamp: 0,
	tool: "",
	failed: false,
	text,
	images: [],
	nested: [],
});

test("the scan worker answers each batch with its secrets", async () => {
	const { port1: port, port2: workerPort } = new MessageChannel();
	const workerOptions = { workerData: workerPort, transferList: [workerPort] };
	const worker = new Worker(join(ROOT, "src/redaction/scan-worker.ts"), workerOptions);
	onTestFinished(() => void worker.terminate());
	port.postMessage(["nothing", "DB_PASSWORD=\x1b[1mZq7vKx1Lm", "token: 9fK2mQ7xZp4Lr8Tw"]);
	expect(await once(port, "message")).toEqual([["Zq7vKx1Lm", "9fK2mQ7xZp4Lr8Tw"]]);
});

test.each([false, true])("findSecrets returns the secrets of all batches in order, with useWorker %s", (useWorker) => {
	const scanner = new TurnScanner({ useWorker });
	const passwords = Array.from({ length: 40 }, (_, index) => `Zq7vKx${index}Lm`);
	for (const password of passwords)
		scanner.addEarlyResult(createResult(password, `DB_PASSWORD=${password}\n${"key: none\n".repeat(4000)}`));
	expect([...scanner.findSecrets()]).toEqual(passwords);
});

test("a result whose text changed after it was read is scanned again", () => {
	const scanner = new TurnScanner();
	scanner.addEarlyResult(createResult("job", "Still running."));
	const redactor = new Redactor(scanner).addTurns([createResult("job", "DB_PASSWORD=Zq7vKx1Lm")]);
	expect(redactor.redactText("It is Zq7vKx1Lm.")).toBe("It is [masked].");
});

test.each([
	["a secret's context", "cat config.yml", "password: Zq7vKx1Lm"],
	["a private file", "cat .env", "UPSTREAM=Zq7vKx1Lm"],
])("a value from %s that only a subagent read is masked in its report", (_, command, text) => {
	const call = { tool: "Bash", args: { command }, action: { kind: "shell", command } };
	const report = {
		...createResult("agent", "Connect with Zq7vKx1Lm."),
		nested: [{ call, outcome: { failed: false, text } }],
	};
	expect(new Redactor().addTurns([report]).redactText(report.text)).toBe("Connect with [masked].");
});

test("each redactor that shares a scanner learns its secrets", () => {
	const [scanner, result] = [new TurnScanner(), createResult("read", "DB_PASSWORD=Zq7vKx1Lm")];
	scanner.addEarlyResult(result);
	const redactors = [new Redactor(scanner).addTurns([result]), new Redactor(scanner).addTurns([result])];
	expect(redactors.map((redactor) => redactor.redactText("Zq7vKx1Lm"))).toEqual(["[masked]", "[masked]"]);
});
