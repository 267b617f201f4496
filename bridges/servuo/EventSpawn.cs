using System;
using System.Collections.Generic;
using System.Linq;
using Server;
using Server.Mobiles;

namespace Semel.Shard
{
    /// <summary>The creatures of one spawn.create.</summary>
    internal sealed class EventSpawn
    {
        private readonly List<BaseCreature> creatures = new List<BaseCreature>();

        /// <summary>Tells it from a later spawn with the same id, in the log of removals.</summary>
        public string Mark { get; private set; } = Guid.NewGuid().ToString("N");

        public DateTime CreatedAt { get; private set; } = DateTime.UtcNow;

        /// <summary>One that has become a pet after all belongs to its player.</summary>
        public List<BaseCreature> Alive =>
            creatures.Where(creature => !creature.Deleted && creature.Owners.Count == 0).ToList();

        public void Add(BaseCreature creature) => creatures.Add(creature);

        public void Delete() => Alive.ForEach(creature => creature.Delete());

        public void Write(GenericWriter writer)
        {
            var alive = Alive;
            writer.Write(Mark);
            writer.Write(CreatedAt);
            writer.Write(alive.Count);
            foreach (var creature in alive)
            {
                writer.Write((Mobile)creature);
                writer.Write(creature.CreationTime);
            }
        }

        public static EventSpawn Read(GenericReader reader)
        {
            var spawn = new EventSpawn
            {
                Mark = reader.ReadString(),
                CreatedAt = reader.ReadDateTime(),
            };
            for (var left = reader.ReadInt(); left > 0; left--)
            {
                var creature = reader.ReadMobile() as BaseCreature;
                var createdAt = reader.ReadDateTime();
                // Serials are reused, so in a save that does not match this file it is another's.
                if (creature != null && creature.CreationTime == createdAt)
                    spawn.Add(creature);
            }
            return spawn;
        }
    }
}
