// The reply form. Its state is kept by handoff id and outside the DOM, because the user can select another handoff
// while a reply is being written or sent.

import { delegateEvent, getElement } from "./dom.ts";
import { getSelectedId } from "./navigation.ts";
import { postJson } from "./requests.ts";
import { readStoredValue, writeStoredValue } from "./storage.ts";
import { showFailure, showReport } from "./toast.ts";

type Submission =
	{ readonly type: "pending" } | { readonly type: "failed"; readonly message: string; readonly toast?: HTMLElement };

const submissionsById = new Map<string, Submission>();
const getDraftKey = (id: string): string => `reply ${id}`;

/** Makes the form show the draft and the submission of the selected handoff. */
export function renderComposer(): void {
	const field = document.querySelector<HTMLTextAreaElement>("#reply");
	if (!field?.form) return;
	const [draft, submission] = [readStoredValue(getDraftKey(getSelectedId())), submissionsById.get(getSelectedId())];
	// An assignment moves the caret and ends an input method's composition.
	if (field.value !== draft) field.value = draft;
	field.readOnly = submission?.type === "pending";
	field.form.ariaBusy = field.readOnly ? "true" : null;
	const [error, message] = [getElement(".error", field.form), submission?.type === "failed" ? submission.message : ""];
	if (error.textContent !== message) error.textContent = message;
}

/** Sends the draft of the handoff `id`, unless it is already being sent. Keeps the draft after a failure. */
async function submitReply(id: string): Promise<void> {
	const previousSubmission = submissionsById.get(id);
	if (previousSubmission?.type === "pending") return;
	previousSubmission?.toast?.remove();
	const title = document.getElementById(id)?.querySelector("h2")?.textContent ?? id;
	const text = readStoredValue(getDraftKey(id));
	submissionsById.set(id, { type: "pending" });
	renderComposer();
	try {
		const { report } = await postJson(`handoffs/${id}/reply`, { text });
		submissionsById.delete(id);
		// Another tab may have changed the draft meanwhile.
		if (readStoredValue(getDraftKey(id)) === text) writeStoredValue(getDraftKey(id), "");
		showReport(report);
	} catch (error) {
		const isFormVisible = id === getSelectedId() && isInViewport(document.querySelector(".composer"));
		const heading = `Your reply to “${title}” failed. Its text is kept.`;
		const toast = isFormVisible ? undefined : showFailure(id, heading, error as Error);
		submissionsById.set(id, { type: "failed", message: (error as Error).message, toast });
	}
	renderComposer();
}

function isInViewport(element: Element | null): boolean {
	const { top = 0, bottom = 0 } = element?.getBoundingClientRect() ?? {};
	return top > 0 && bottom < innerHeight;
}

/** Registers the form's listeners. `onSubmitted` is called after each attempt to send a reply. */
export function initializeComposer(onSubmitted: () => void): void {
	delegateEvent("input", "#reply", (field: HTMLTextAreaElement) =>
		writeStoredValue(getDraftKey(getSelectedId()), field.value),
	);
	delegateEvent("submit", ".composer", (_, event) => {
		event.preventDefault();
		void submitReply(getSelectedId()).then(onSubmitted);
	});
	addEventListener("storage", renderComposer);
}
