// Brings a drawing of plant_drawing.py to life: chips that can be chosen, and that show a status and a value.

const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const sensorsOf = (part) => JSON.parse(part.dataset.sensors);

export class PlantDrawing {
  /** `onChoice(sensor)` hears of a click or Enter. Only chips with a sensor that is `choosable` respond. */
  constructor(svg, onChoice, choosable = () => true) {
    this.parts = [...svg.querySelectorAll("[data-sensors]")].map((part) => [part, sensorsOf(part)]);
    this.chips = new Map();
    this.buttons = [];
    for (const [chip, sensors] of this.parts.filter(([part]) => part.matches(".chip"))) {
      for (const sensor of sensors) this.chips.set(sensor, chip);
      if (sensors.length === 1) chip.dataset.sensor = sensors[0];
      if (sensors.some(choosable)) this.makeButton(chip, () => onChoice(sensors.find(choosable)));
    }
  }

  // The drawing is one stop for Tab, however many sensors it has, and the arrow keys move within it.
  makeButton(chip, press) {
    const place = this.buttons.push(chip) - 1;
    chip.setAttribute("role", "button");
    chip.tabIndex = place ? -1 : 0;
    chip.onclick = press;
    chip.onkeydown = (event) => {
      const next = this.buttons[place + STEPS[event.key]];
      if (next) {
        for (const button of this.buttons) button.tabIndex = button === next ? 0 : -1;
        next.focus();
      } else if (["Enter", " "].includes(event.key)) press();
      else return;
      event.preventDefault();
    };
  }

  /** Marks a sensor with its arrows, and the chips of the `linked` ones. */
  choose(sensor, linked = []) {
    for (const [part, sensors] of this.parts) {
      part.classList.toggle("chosen", sensors.includes(sensor));
      part.classList.toggle("linked", part.matches(".chip") && sensors.some((each) => linked.includes(each)));
    }
  }

  /** On a live drawing. `status` is left in data-status for the style sheet; `mark` is one sign that says it without colour. */
  show(sensor, { value = "", status = "", mark = "", title = sensor }) {
    const chip = this.chips.get(sensor);
    chip.dataset.status = status;
    for (const [selector, text] of [[".value", value], [".mark", mark], ["title", title]]) {
      const element = chip.querySelector(selector);
      if (element.textContent !== text) element.textContent = text;
    }
  }
}
