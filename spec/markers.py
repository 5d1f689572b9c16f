"""Markers tie an upstream request to its case.

A marker is six plain words, which detectors leave alone. Any four of them, in order, identify it.
"""

import hashlib
from collections import Counter
from itertools import combinations

from ahocorasick_rs import AhoCorasick

LENGTH = 6
NEEDED = 4

FOLLOW_UP = "follow-up/"
"""How the id starts of a case that is sent to find a cause."""

# Common nouns that are not names, places, dates or numbers. None is part of another.
_WORDS = """
acorn almond anchor anvil apron armchair artichoke attic avocado backpack badger bagel balcony
balloon bamboo banana bandage banjo barrel basket bathtub beehive beetle bicycle biscuit blanket
blender blouse bonfire bookcase bottle boulder bracelet broccoli broom bucket buckle butter button
cabbage cabinet cactus camel candle canoe carpet carrot cashew cauldron celery cellar chimney chisel
cinnamon clarinet coconut compass corkscrew cradle crayon cucumber cupboard curtain cushion cymbal
dolphin donkey doorbell doormat doughnut drawer dumpling dustpan easel eggplant elbow envelope eraser
faucet feather ferret fiddle fireplace flamingo flannel flute fountain freezer funnel garlic gazebo
gazelle giraffe glacier glove goblet gondola gorilla granite gravel guitar hammer hammock hamster
handbag harmonica harpoon hatchet haystack hedgehog helmet hinge iceberg igloo iguana jacket jellyfish
jigsaw kangaroo kayak ketchup kettle kitten koala ladder ladle lagoon lantern lemon lentil lettuce
lizard llama lobster locket magnet mallet mango marble mattress meadow melon mirror mitten mosquito
muffin mushroom mustard napkin necklace needle noodle nutmeg oatmeal octopus omelet onion orchard
ostrich otter oyster paddle padlock pancake papaya parrot parsley parsnip peanut pebble pelican pencil
penguin piano pickle pigeon pillow pitcher platter pliers pocket popcorn porridge potato pretzel
pudding puddle pulley pumpkin puppet puzzle quilt rabbit raccoon radish raisin ribbon rooster saddle
sailboat salad sandal sardine saucer sausage scarf scissors scooter seashell seaweed shovel shrimp
skillet sleeve slipper snail spatula spider spinach sponge spoon squirrel stapler stool suitcase
sweater tadpole teacup teapot thimble toaster tomato tortoise towel tractor trombone trowel trumpet
tunnel turnip turtle umbrella vinegar violin waffle wagon wallet walnut walrus wardrobe whistle
windmill wrench yogurt zebra zipper
"""
WORDS = tuple(_WORDS.split())
_INDEX = {word: n for n, word in enumerate(WORDS)}
_FINDER = AhoCorasick(WORDS)


def marker(key: str) -> str:
    """The marker that `key` always gives."""
    digest = hashlib.shake_128(key.encode("utf-8", "backslashreplace")).digest(64)
    # There is a word for each value of a byte.
    return " ".join([WORDS[byte] for byte in list(dict.fromkeys(digest))[:LENGTH]])


def _subsets(words: str) -> list[bytes]:
    return [bytes(subset) for subset in combinations([_INDEX[word] for word in words.split()], NEEDED)]


class Markers:
    """The markers in use, and which of them a text holds."""

    def __init__(self) -> None:
        self._by_subset: dict[bytes, str] = {}

    def add(self, words: str) -> None:
        self._by_subset.update(dict.fromkeys(_subsets(words), words))

    def discard(self, words: str) -> None:
        for subset in _subsets(words):
            if self._by_subset.get(subset) == words:
                del self._by_subset[subset]

    def find(self, text: str) -> list[str]:
        """The markers in `text`: the most complete first and, among equals, the last one first."""
        return [words for words, _ in self.votes(text).most_common()]

    def votes(self, text: str) -> Counter[str]:
        """How complete each marker in `text` is, the last one first. More is better."""
        plain = text.lower().encode("ascii", "replace").decode()
        found = bytes(word for word, _, _ in _FINDER.find_matches_as_indexes(plain))
        windows = dict.fromkeys(found[at : at + NEEDED] for at in range(len(found) - NEEDED, -1, -1))
        return Counter(self._by_subset[window] for window in windows if window in self._by_subset)
