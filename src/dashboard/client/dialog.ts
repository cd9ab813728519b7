// The dialog that confirms a send, a decline or a close. A send has a second step, in which the user reviews it.

import { delegateEvent, getElement, queryElements } from "./dom.ts";
import { getSelectedId } from "./navigation.ts";
import { fetchFragment, postJson, ResponseError } from "./requests.ts";
import { readStoredValue, writeStoredValue } from "./storage.ts";
import { showFailure, showReport } from "./toast.ts";

/** How long the buttons ignore input after new content appears. It exceeds the interval of a double click. */
const INPUT_DELAY_MS = 800;

const dialog = getElement<HTMLDialogElement>("#action");
const form = getElement<HTMLFormElement>("form", dialog);
const buttons = getElement<HTMLFieldSetElement>(".buttons", dialog);
const recipientInput = getElement<HTMLInputElement>("[name=to]", dialog);
const noteInput = getElement<HTMLTextAreaElement>("[name=note]", dialog);

/** The action that the dialog was opened for. Later updates of the page do not change it. */
interface Action {
	readonly name: string;
	readonly label: string;
	readonly hint: string;
	readonly id: string;
	readonly title: string;
}

type Step =
	/** `state` describes the handoff as it was with `eventCount` events. The server refuses any other state. */
	| { readonly type: "fields"; readonly action: Action; readonly state: string; readonly eventCount: number }
	| {
			readonly type: "review";
			readonly action: Action;
			readonly question: string;
			readonly proposalId: string;
			readonly previous: Step;
	  };

/** Undefined while the dialog is closed. */
let currentStep: Step | undefined;
let inputDelayTimer: number | undefined;

const getDraftKey = ({ name, id }: Action, field: { name: string }): string => `${name} ${field.name} ${id}`;

function showStep(step: Step): void {
	currentStep = step;
	const { action } = step;
	const [isReview, isSend] = [step.type === "review", action.name === "send"];
	getElement("#question").textContent = step.type === "review" ? step.question : `${action.label}: ${action.title}`;
	Object.assign(getElement("#state"), { textContent: step.type === "fields" ? step.state : "", className: "" });
	getElement("#hint").textContent = isReview ? "Exactly this will be sent." : action.hint;
	getElement("#fields").hidden = isReview;
	getElement("#review").hidden = getElement("#expand").hidden = !isReview;
	getElement("#recipient").hidden = recipientInput.disabled = !isSend;
	getElement("#confirm").textContent = isSend && !isReview ? "Review" : action.label;
	getElement("#cancel").textContent = isReview ? "Back" : "Cancel";
	getElement(".error", dialog).textContent = "";
	clearTimeout(inputDelayTimer);
	buttons.disabled = false;
	(isReview ? getElement("#review") : isSend ? recipientInput : noteInput).focus();
}

/** Disables the buttons briefly, so that a repeated click or key press cannot confirm what the user has not read. */
function delayInput(): void {
	buttons.disabled = true;
	inputDelayTimer = setTimeout(() => {
		buttons.disabled = false;
	}, INPUT_DELAY_MS);
}

/** Opens the dialog for an action button. Does nothing while the page still shows the previously selected handoff. */
function openDialog({ dataset: { action: name = "", hint = "" }, textContent: label }: HTMLElement): void {
	const { id } = getElement("article");
	if (id !== getSelectedId()) return;
	const action = { name, label, hint, id, title: getElement("article h2").textContent };
	for (const field of [recipientInput, noteInput]) field.value = readStoredValue(getDraftKey(action, field));
	const state = `Current state: ${getElement("article .state").textContent}`;
	form.ariaBusy = null;
	dialog.showModal();
	showStep({ type: "fields", action, state, eventCount: Number(getElement("article .standing").dataset.eventCount) });
}

async function requestReview(step: Step): Promise<void> {
	const { action } = step;
	const { proposal, question } = await postJson<{ proposal: string; question: string }>(
		`handoffs/${action.id}/propose`,
		{ to: recipientInput.value, note: noteInput.value },
	);
	const review = await fetchFragment(`proposals/${proposal}`);
	if (currentStep !== step) return;
	getElement("#review").replaceChildren(review);
	showStep({ type: "review", action, question, proposalId: proposal, previous: step });
	getElement("#review").scrollTop = 0;
	delayInput();
}

async function executeAction(step: Step): Promise<void> {
	const { action } = step;
	const { report } = await (step.type === "review"
		? postJson(`proposals/${step.proposalId}`, {})
		: postJson(`handoffs/${action.id}/${action.name}`, { note: noteInput.value, eventCount: step.eventCount }));
	for (const field of [recipientInput, noteInput]) writeStoredValue(getDraftKey(action, field), "");
	if (currentStep === step) dialog.close();
	showReport(report);
}

function showError(step: Step, error: Error): void {
	const { status, eventCount }: Partial<ResponseError> = error instanceof ResponseError ? error : {};
	if (currentStep !== step) {
		showFailure(step.action.id, `“${step.action.label}” failed for “${step.action.title}”.`, error);
	} else if (step.type === "fields" && eventCount !== undefined) {
		showStep({ ...step, state: error.message, eventCount });
		getElement("#state").className = "notice warning";
		delayInput();
	} else {
		// The server has discarded an expired or outdated proposal, so the send needs a new review.
		if (step.type === "review" && (status === 404 || status === 409)) showStep(step.previous);
		getElement(".error", dialog).textContent = error.message;
	}
}

async function submitStep(step: Step): Promise<void> {
	form.ariaBusy = "true";
	getElement(".error", dialog).textContent = "";
	const needsReview = step.type === "fields" && step.action.name === "send";
	await (needsReview ? requestReview(step) : executeAction(step)).catch((error: Error) => showError(step, error));
	if (currentStep?.action === step.action) form.ariaBusy = null;
}

/** Registers the dialog's listeners. `onSubmitted` is called after each request that the dialog makes. */
export function initializeDialog(onSubmitted: () => void): void {
	delegateEvent("click", "[data-action]", openDialog);
	delegateEvent("input", "dialog [name]", (field: HTMLInputElement) => {
		if (currentStep) writeStoredValue(getDraftKey(currentStep.action, field), field.value);
	});
	form.addEventListener("submit", (event) => {
		event.preventDefault();
		if (currentStep && !form.ariaBusy && !buttons.disabled) void submitStep(currentStep).then(onSubmitted);
	});
	getElement("#cancel").onclick = () => {
		if (form.ariaBusy) return;
		if (currentStep?.type === "review") showStep(currentStep.previous);
		else dialog.close();
	};
	// The second click of a double click was aimed at whatever was displayed before.
	delegateEvent("click", "#confirm", (_, event) => event.detail > 1 && event.preventDefault());
	getElement("#expand").onclick = () => {
		for (const details of queryElements<HTMLDetailsElement>("details", dialog)) details.open = true;
	};
	// A pending request cannot be cancelled, so the dialog stays open. A browser still closes it on a second Esc.
	dialog.addEventListener("cancel", (event) => form.ariaBusy && event.preventDefault());
	dialog.addEventListener("close", () => {
		if (!dialog.open) currentStep = undefined;
	});
}
